# Generated from charts/oxherd by `make crds`. Put in your own registry, and apply crds/ first:
#   kubectl create namespace oxherd-system && kubectl apply -f crds/
#   sed s/registry.example.com/MY.REGISTRY/ install.yaml | kubectl apply -f -
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oxherd
  namespace: "oxherd-system"
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: oxherd
      app.kubernetes.io/instance: "oxherd"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oxherd
  namespace: "oxherd-system"
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oxherd
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, jobschedulers]
    verbs: [list, watch]
  - apiGroups: [oxherd.dev]
    resources: [queueservers/status, workers/status, jobschedulers/status]
    verbs: [patch]
  # Finalizers, and the record of a managed Secret.
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, jobschedulers]
    verbs: [patch]
  # Children. Garbage collection deletes them.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch]
  # A Worker's own Deployment, once it has a scaleTargetRef.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [delete]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [get, list, watch, create, patch]
  # What a scaleTargetRef names, and whatever else may be scaling it.
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list]
  # Without `escalate` or `bind`, it can grant a scheduler pod only what it holds itself.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # To tell why a pod does not start, to mark the busy ones, and to end the pod of a cancelled job.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, patch, delete]
  # For protectBusyPods: which nodes are cordoned.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Each QueueServer's Leases: its scheduler pods choose a leader by one, and users prove their rights on two.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
  # A managed Redis's claim: its size, why it is pending, and a class that is named later.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch]
  # Only an Event tells why the pod of a StatefulSet is refused.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Handlers' code, and the marker that shows that a managed Secret still exists.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create]
  # Every other verb on a Secret, `patch` too, would return its content.
  - apiGroups: [""]
    resources: [secrets, events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oxherd-view
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, workers/scale, jobschedulers]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oxherd-edit
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, workers/scale, jobschedulers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oxherd
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oxherd}
subjects:
  - {kind: ServiceAccount, name: oxherd, namespace: "oxherd-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oxherd-lease
  namespace: "oxherd-system"
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oxherd]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oxherd-lease
  namespace: "oxherd-system"
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oxherd-lease}
subjects:
  - {kind: ServiceAccount, name: oxherd, namespace: "oxherd-system"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oxherd
  namespace: "oxherd-system"
  labels:
    app.kubernetes.io/name: oxherd
    app.kubernetes.io/instance: "oxherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: oxherd
      app.kubernetes.io/instance: "oxherd"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oxherd
        app.kubernetes.io/instance: "oxherd"
        app.kubernetes.io/version: "0.1.0"
    spec:
      tolerations: [{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":10},{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":10}]
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: oxherd
                    app.kubernetes.io/instance: "oxherd"
      serviceAccountName: oxherd
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "registry.example.com/oxherd-operator:0.1.0"
          command: [python, -m, oxherd_operator.controller]
          env:
            - name: OXHERD_OPERATOR_IMAGE
              value: "registry.example.com/oxherd-operator:0.1.0"
            - name: OXHERD_WORKER_IMAGE
              value: "registry.example.com/oxherd-worker:0.1.0"
            - name: OXHERD_REDIS_IMAGE
              value: "docker.io/library/redis:8.8"
            - name: OXHERD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: OXHERD_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: OXHERD_LEASE
              value: oxherd
            - name: OXHERD_LOG_LEVEL
              value: "info"
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: oxherd-metrics, containerPort: 9750}
          startupProbe:
            httpGet: {path: /livez, port: oxherd-metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: oxherd-metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: oxherd-metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
