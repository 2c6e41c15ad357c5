{{- if .Values.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "poolscale.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "poolscale.labels" . | nindent 4 }}
spec:
  selector: {{- include "poolscale.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
{{- end }}
