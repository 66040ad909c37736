# The smallest useful install: a Redis, a handler, and a schedule that gives it a job every five seconds.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mail-code
data:
  mail.py: |
    from oxherd import Job


    async def send(job: Job) -> dict:
        print(f"Sending the {job.data['list']} digest")
        return {"sent": job.data["list"]}
---
apiVersion: oxherd.dev/v1alpha1
kind: QueueServer
metadata:
  name: jobs
spec: {}  # no connection, so Oxherd runs a Redis
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: mailer
spec:
  serverRef: {name: jobs}
  queue: emails
  handler:
    python: {function: "mail:send", configMap: mail-code}
---
apiVersion: oxherd.dev/v1alpha1
kind: JobScheduler
metadata:
  name: digest
spec:
  serverRef: {name: jobs}
  queue: emails
  every: 5s  # or a cron pattern: `pattern: "0 9 * * MON-FRI"` with `timeZone: Europe/Berlin`
  job:
    name: digest
    data: {list: daily}
