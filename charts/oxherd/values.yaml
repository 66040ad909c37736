images:
  # Oxherd publishes no images, so these two are required. `make images REGISTRY=… TAG=…` builds them.
  # The operator and the scheduler pods:
  operator: ""
  # Workers whose template names no image:
  worker: ""
  # The managed Redis. Any image with `redis-server` on its PATH will do.
  redis: docker.io/library/redis:8.8

crds:
  # Install and upgrade the CRDs; uninstalling keeps them. Turn it off if you apply crds/ yourself.
  install: true

# The operator's container.
resources:
  requests: {cpu: 50m, memory: 128Mi}

# debug, info, warning or error
logLevel: info
