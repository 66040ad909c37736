# A Worker for the queue that an application already fills, on a Redis that it already has.
# Put your own address below, and the password in a Secret:
#   kubectl create secret generic redis-credentials --from-file=password=./password.txt
apiVersion: oxherd.dev/v1alpha1
kind: QueueServer
metadata:
  name: shop
spec:
  connection:
    url: redis://redis:6379
    passwordFrom: {name: redis-credentials, key: password}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: invoice-code
data:
  invoices.py: |
    from oxherd import Job, Unrecoverable


    def total(job: Job) -> dict:
        if not job.data.get("prices"):
            raise Unrecoverable("the order is empty")  # any other exception is retried
        return {"total": sum(job.data["prices"])}
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: invoices
spec:
  serverRef: {name: shop}
  queue: invoices
  handler:
    python: {function: "invoices:total", configMap: invoice-code}
  replicas: 2
  concurrency: 10
  timeout: 1m
  drainTimeout: 1m
  template:
    spec:
      containers:
        - name: worker
          resources:
            requests: {cpu: 0.05, memory: 64Mi}
            limits: {memory: 256Mi}
