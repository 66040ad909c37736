apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "oxherd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oxherd.labels" . | nindent 4 }}
spec:
  # Two operators of different versions would undo each other's work.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "oxherd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "oxherd.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "oxherd.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "oxherd.image" (list . "operator") }}
          command: [python, -m, oxherd_operator.controller]
          env:
            {{- range $name := list "operator" "worker" "redis" }}
            - name: OXHERD_{{ upper $name }}_IMAGE
              value: {{ include "oxherd.image" (list $ $name) }}
            {{- end }}
            - name: OXHERD_LOG_LEVEL
              value: {{ .Values.logLevel | quote }}
          ports:
            - {name: probes, containerPort: 9750}
          startupProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
