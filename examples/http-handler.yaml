# A web application as a worker, with no queue library. It uses the QueueServer of quickstart.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: webhook-app
data:
  app.mjs: |
    import { createServer } from 'node:http';
    import { json } from 'node:stream/consumers';
    import { setTimeout } from 'node:timers/promises';

    createServer(async (request, response) => {
      const data = await json(request);
      await setTimeout(1000 * (data.seconds ?? 0));
      response.end(JSON.stringify({ delivered: request.headers['oxherd-job-id'] }));
    }).listen(8080);
    process.once('SIGTERM', () => process.exit());  // it comes only after the worker has drained
---
apiVersion: oxherd.dev/v1alpha1
kind: Worker
metadata:
  name: webhooks
spec:
  serverRef: {name: jobs}
  queue: webhooks
  handler:
    http: {url: "http://localhost:8080/jobs"}
  concurrency: 20
  timeout: 1m
  template:
    spec:
      containers:
        - name: app
          image: docker.io/library/node:24-slim
          command: [node, /app/app.mjs]
          volumeMounts: [{name: app, mountPath: /app}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes: [{name: app, configMap: {name: webhook-app}}]
