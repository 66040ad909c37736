{{/* Takes the root context and a name's suffix. */}}
{{- define "oxherd.monitoringMetadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "oxherd.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "oxherd.labels" $root | nindent 4 }}
    {{- with $root.Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "oxherd.monitoringMetadata" (list . "") }}
spec:
  selector:
    matchLabels: {{- include "oxherd.selector" . | nindent 6 }}
  podMetricsEndpoints: [{port: oxherd-metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "oxherd.monitoringMetadata" (list . "-workloads") }}
spec:
  namespaceSelector: {{ empty .Values.watchNamespaces | ternary (dict "any" true) (dict "matchNames" .Values.watchNamespaces) | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: oxherd}
  podMetricsEndpoints: [{port: oxherd-metrics}]
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "oxherd.monitoringMetadata" (list . "") }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "oxherd.monitoringMetadata" (list . "-dashboard") }}
    grafana_dashboard: "1"
data:
  oxherd.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
