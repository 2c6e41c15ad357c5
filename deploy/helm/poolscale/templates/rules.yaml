{{- if kindIs "slice" .Values.rules }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "poolscale.name" . }}-rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "poolscale.labels" . | nindent 4 }}
data:
  rules.json: |
    {{- toPrettyJson .Values.rules | nindent 4 }}
---
# A hook, so that a bad rule fails the release and leaves the daemon running on the rules that it has.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "poolscale.name" . }}-rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "poolscale.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 4
  # Its log stays for a day. Uninstalling does not delete a hook.
  ttlSecondsAfterFinished: 86400
  # Status 2 means bad input, which another try would not mend.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: { containerName: rules, operator: In, values: [2] }
  template:
    metadata:
      labels:
        {{- include "poolscale.identity" . | nindent 8 }}
        app.kubernetes.io/component: rules
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      # Saving rules asks nothing of the cluster.
      automountServiceAccountToken: false
      {{- include "poolscale.pod" . | nindent 6 }}
        - name: rules
          configMap: { name: {{ include "poolscale.name" . }}-rules }
      containers:
        - name: rules
          args: [rule, apply, /etc/poolscale-rules/rules.json, --prune, --allow-empty]
          {{- include "poolscale.container" . | nindent 10 }}
            - { name: rules, mountPath: /etc/poolscale-rules, readOnly: true }
{{- end }}
