# A command for each job. It uses the QueueServer of quickstart.yaml.
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: checksums
spec:
  serverRef: {name: jobs}
  queue: checksums
  handler:
    exec: {command: [sha256sum]}
  timeout: 10s
