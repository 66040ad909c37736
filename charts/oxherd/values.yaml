images:
  # Oxherd publishes no images, so these two are required. `make images REGISTRY=… TAG=…` builds them.
  # The operator and the scheduler pods:
  operator: ""
  # Workers whose template names no image:
  worker: ""
  # Optional: a small image that takes the place of `worker` on the backends redis and postgres.
  bullmqWorker: ""
  # The managed Redis. Any image with `redis-server` on its PATH will do. With no shell, its maxmemory is
  # always a quarter of its volume, and its file is not repaired.
  redis: docker.io/library/redis:8.8

# Such as [{name: registry}], for every pod that runs one of those images. Each namespace needs its own copy.
imagePullSecrets: []

crds:
  # Install and upgrade the CRDs; uninstalling keeps them. Turn it off if you apply crds/ yourself.
  install: true

# Empty, the operator watches the whole cluster. With names, the chart makes Roles in those and no ClusterRole.
watchNamespaces: []

# What a Worker's scaleTargetRef may name beside Deployments and StatefulSets, such as
# [{apiGroup: argoproj.io, resource: rollouts}]. Each needs a scale subresource.
scaleTargets: []

# Let Kubernetes' view, edit and admin roles cover Oxherd's resources. Not with watchNamespaces.
aggregateRoles: true

# Give each QueueServer two Roles: <name>-support can list and show its jobs, and <name>-mend can also retry,
# cancel and remove them. To grant those, the operator gains the right to forward ports.
supportRoles: false

# true leaves the user, the group and fsGroup of Oxherd's pods to the platform. auto does so on OpenShift.
platformAssignsUser: auto

# One replica leads, and the others stand by.
replicas: 2

resources:
  requests: {cpu: 50m, memory: 128Mi}

nodeSelector: {}
# A replica leaves a lost node after 10 s, unless these name its not-ready or unreachable taint.
tolerations: []
# Default: replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitors: false
  rules: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For all three, such as the label by which your Prometheus selects them.
  labels: {}

# debug, info, warning or error
logLevel: info
