# BullMQ on a PostgreSQL that you already have, with limits that hold across all workers of a queue.
# Put your own address below, and the password in a Secret:
#   kubectl create secret generic postgres-credentials --from-file=password=./password.txt
apiVersion: oxherd.dev/v1alpha1
kind: QueueServer
metadata:
  name: ledger
spec:
  backend: postgres
  connection:
    url: postgres://postgres@postgres:5432/postgres
    passwordFrom: {name: postgres-credentials, key: password}
  postgres:
    schema: jobs
  defaults:
    attempts: 3
    backoff: {type: exponential, delay: 1s}
  retention:
    completed: {count: 1000}
  queues:
    - name: reports
      concurrency: 4
      rateLimit: {max: 100, duration: 1s}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: report-code
data:
  reports.py: |
    from oxherd import Job


    async def build(job: Job) -> dict:
        return {"built": job.name}
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: reporter
spec:
  serverRef: {name: ledger}
  queue: reports
  handler:
    python: {function: "reports:build", configMap: report-code}
  concurrency: 4
---
apiVersion: oxherd.dev/v1alpha1
kind: JobScheduler
metadata:
  name: balance
spec:
  serverRef: {name: ledger}
  queue: reports
  pattern: "*/5 * * * * *"
