# NetworkPolicies for the operator, and for the QueueServer `jobs` and the Worker `mailer` in the namespace `shop`.
# See docs/operations/production.md. No test enforces them, so try them in a staging namespace first.
#
# Replace these with your own values:
# - the API server's address and port, from `kubectl get endpointslice kubernetes -n default`;
# - the namespace `monitoring`, where Prometheus runs;
# - the producers' label, `app: storefront`.
#
# Each further Worker or QueueServer needs its own policy. A worker pod has no label that names its QueueServer, so
# add each Worker to `jobs-redis` and `jobs-scheduler` too. The kubelet's probes need no rule.
#
# With your own server, drop `jobs-redis`, and let the scheduler pod and the workers reach the server. Also allow:
# - every node of a Sentinel group or a cluster, and not only the nodes in the URL;
# - on RabbitMQ, the management API from the scheduler pod (port 15672, or 15671 with TLS);
# - on SQS, Pub/Sub, Service Bus, and Kafka with OAuth or IAM, the endpoints that issue credentials;
# - from the scheduler pod, Cloud Monitoring for Pub/Sub and the HTTPS management API for Service Bus;
# - from the workers, the collector, if you export traces.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: oxherd-operator, namespace: oxherd-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: oxherd, app.kubernetes.io/instance: oxherd}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: oxherd-metrics}]
  egress:
    - to: [{ipBlock: {cidr: 192.0.2.10/32}}]   # the API server
      ports: [{port: 6443}]
---
# Prometheus may scrape Oxherd's pods, and they may use DNS. Anything else needs one of the policies below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: oxherd-pods, namespace: shop}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: oxherd}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: oxherd-metrics}]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: jobs-redis, namespace: shop}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: redis, oxherd.dev/queue-server: jobs}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/component: scheduler, oxherd.dev/queue-server: jobs}}
        - podSelector: {matchLabels: {app.kubernetes.io/component: worker, oxherd.dev/worker: mailer}}
        - podSelector: {matchLabels: {app: storefront}}   # your producers
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: jobs-scheduler, namespace: shop}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: scheduler, oxherd.dev/queue-server: jobs}
  policyTypes: [Egress]
  egress:
    - to: [{ipBlock: {cidr: 192.0.2.10/32}}]   # the API server
      ports: [{port: 6443}]
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/component: redis, oxherd.dev/queue-server: jobs}}}]
      ports: [{port: 6379}]
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/component: worker, oxherd.dev/worker: mailer}}}]
      ports: [{port: oxherd-metrics}]   # to ask whether they are busy
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mailer-worker, namespace: shop}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: worker, oxherd.dev/worker: mailer}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/component: scheduler, oxherd.dev/queue-server: jobs}}}]
      ports: [{port: oxherd-metrics}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/component: redis, oxherd.dev/queue-server: jobs}}}]
      ports: [{port: 6379}]
    - to: [{ipBlock: {cidr: 198.51.100.25/32}}]   # what the handler calls: here, a mail server
      ports: [{port: 587}]
