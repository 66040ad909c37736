{{/* Takes the root context, a name, a namespace ("" for the whole cluster) and rules. */}}
{{- define "oxherd.grant" }}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "oxherd.labels" $root | nindent 4 }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "oxherd.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- else }}
{{ include (index $ 3) $root }}
{{- end }}
{{- end }}
{{- end }}

{{- define "oxherd.rules" -}}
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
  {{- range .Values.scaleTargets }}
  - apiGroups: [{{ quote .apiGroup }}]
    resources: [{{ quote .resource }}]
    verbs: [get, list, watch]
  - apiGroups: [{{ quote .apiGroup }}]
    resources: ["{{ .resource }}/scale"]
    verbs: [get, patch]
  {{- end }}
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
  {{- if .Values.supportRoles }}
  # It uses neither. Kubernetes lets it grant only what it holds.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  {{- end }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, patch, delete]
  {{- if not .Values.watchNamespaces }}
  # For protectBusyPods: which nodes are cordoned.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- end }}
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
{{- end }}

{{- define "oxherd.leaseRules" -}}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "oxherd.name" . }}]
    verbs: [get, patch]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "oxherd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oxherd.labels" . | nindent 4 }}
{{- include "oxherd.grant" (list . (printf "%s-lease" (include "oxherd.name" .)) .Release.Namespace "oxherd.leaseRules") }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "oxherd.grant" (list $ (include "oxherd.name" $) . "oxherd.rules") }}
{{- end }}
