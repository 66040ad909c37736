{{- define "oxherd.name" -}}
{{ contains "oxherd" .Release.Name | ternary .Release.Name (printf "%s-oxherd" .Release.Name) }}
{{- end }}

{{- define "oxherd.selector" -}}
app.kubernetes.io/name: oxherd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "oxherd.labels" -}}
{{ include "oxherd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context and the name of a value under `images`. */}}
{{- define "oxherd.image" -}}
{{- $name := index . 1 -}}
{{- $advice := printf "images.%s is required, because Oxherd publishes no images. Build them with `make images REGISTRY=my.registry TAG=0.1.0`, push them, and add --set images.operator=my.registry/oxherd-operator:0.1.0 --set images.worker=my.registry/oxherd-worker:0.1.0" $name -}}
{{ required $advice (index (index . 0).Values.images $name) | quote }}
{{- end }}
