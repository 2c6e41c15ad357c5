{{- if and .Values.config .Values.existingConfigMap }}
{{- fail "config and existingConfigMap are both set; keep one" }}
{{- end }}
{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "poolscale.name" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "poolscale.labels" . | nindent 4 }}
data:
  # As JSON, since Helm writes YAML 1.1 and poolscale reads 1.2.
  poolscale.yaml: |
    {{- toPrettyJson (.Values.config | default dict) | nindent 4 }}
{{- end }}
