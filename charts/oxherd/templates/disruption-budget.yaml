{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "oxherd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oxherd.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "oxherd.selector" . | nindent 6 }}
{{- end }}
