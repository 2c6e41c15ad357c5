{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "poolscale.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "poolscale.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
