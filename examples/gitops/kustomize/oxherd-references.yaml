# Lets Kustomize follow renamed objects into Oxherd's resources.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {group: oxherd.dev, kind: Worker, path: spec/handler/python/configMap}
  - kind: QueueServer
    fieldSpecs:
      - {group: oxherd.dev, kind: Worker, path: spec/serverRef/name}
      - {group: oxherd.dev, kind: JobScheduler, path: spec/serverRef/name}
  - kind: Secret
    fieldSpecs:
      - {group: oxherd.dev, kind: QueueServer, path: spec/connection/urlFrom/name}
      - {group: oxherd.dev, kind: QueueServer, path: spec/connection/usernameFrom/name}
      - {group: oxherd.dev, kind: QueueServer, path: spec/connection/passwordFrom/name}
      - {group: oxherd.dev, kind: QueueServer, path: spec/connection/tls/caFrom/name}
      - {group: oxherd.dev, kind: QueueServer, path: spec/connection/tls/certFrom/name}
      - {group: oxherd.dev, kind: QueueServer, path: spec/connection/tls/keyFrom/name}
