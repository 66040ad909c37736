{{- if and .Values.aggregateRoles (not .Values.watchNamespaces) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "oxherd.name" . }}-view
  labels: {{- include "oxherd.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, workers/scale, jobschedulers]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "oxherd.name" . }}-edit
  labels: {{- include "oxherd.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [oxherd.dev]
    resources: [queueservers, workers, workers/scale, jobschedulers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
