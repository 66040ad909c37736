# Scales your own Deployment `shop-sidekiq` from zero, and adds a job each night with no cron process.
# The Secret `shop` has the application's REDIS_URL.
apiVersion: oxherd.dev/v1alpha1
kind: QueueServer
metadata:
  name: rails
spec:
  backend: sidekiq
  connection:
    urlFrom: {name: shop, key: REDIS_URL}
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: shop
spec:
  serverRef: {name: rails}
  queue: default
  scaleTargetRef: {name: shop-sidekiq}
  concurrency: 5
  autoscaling: {minReplicas: 0, maxReplicas: 10, cooldown: 1m}
---
apiVersion: oxherd.dev/v1alpha1
kind: JobScheduler
metadata:
  name: nightly-invoices
spec:
  serverRef: {name: rails}
  queue: default
  pattern: "0 3 * * *"
  job:
    name: Billing::InvoiceJob
    data: [eu, 30]
    options: {attempts: 5}
