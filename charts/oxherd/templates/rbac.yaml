apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "oxherd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oxherd.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "oxherd.name" . }}
  labels: {{- include "oxherd.labels" . | nindent 4 }}
rules:
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, jobschedulers]
    verbs: [list, watch]
  - apiGroups: [oxherd.dev]
    resources: [queueservers/status, workers/status, jobschedulers/status]
    verbs: [patch]
  # Finalizers.
  - apiGroups: [oxherd.dev]
    resources: [queueservers, jobschedulers]
    verbs: [patch]
  # Children. Garbage collection deletes them.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [get, list, watch, create, patch]
  # Without `escalate` or `bind`, it can grant a scheduler pod only what it holds itself.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # To tell why a pod does not start, and to mark the busy ones before a scale-down.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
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
kind: ClusterRoleBinding
metadata:
  name: {{ include "oxherd.name" . }}
  labels: {{- include "oxherd.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "oxherd.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "oxherd.name" . }}
    namespace: {{ .Release.Namespace | quote }}
