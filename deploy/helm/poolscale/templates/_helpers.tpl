{{/* Short enough to take a suffix and still be a label's value. */}}
{{- define "poolscale.name" -}}
{{- ternary .Release.Name (printf "%s-poolscale" .Release.Name) (contains "poolscale" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{/* For what lies outside the release's namespace, where two releases may have one name. */}}
{{- define "poolscale.clusterName" -}}
{{ include "poolscale.name" . }}:{{ .Release.Namespace }}
{{- end -}}

{{- define "poolscale.account" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "poolscale.name" .) }}
{{- else -}}
{{ required "serviceAccount.name is missing; name your account, or set serviceAccount.create" .Values.serviceAccount.name }}
{{- end -}}
{{- end -}}

{{- define "poolscale.identity" -}}
app.kubernetes.io/name: poolscale
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "poolscale.selector" -}}
{{ include "poolscale.identity" . }}
app.kubernetes.io/component: daemon
{{- end -}}

{{- define "poolscale.labels" -}}
{{ include "poolscale.identity" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* What the daemon's pod and that of the rules' Job have in common. It ends within `volumes`. */}}
{{- define "poolscale.pod" -}}
serviceAccountName: {{ include "poolscale.account" . | quote }}
# Otherwise a Service named poolscale-… sets variables that start with POOLSCALE_.
enableServiceLinks: false
priorityClassName: {{ .Values.priorityClassName | quote }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- if .Values.affinity }}
affinity: {{ toJson .Values.affinity }}
{{- else }}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - { key: node-role.kubernetes.io/control-plane, operator: Exists }
{{- end }}
securityContext: {{ toJson .Values.podSecurityContext }}
volumes:
  - name: config
    configMap: { name: {{ .Values.existingConfigMap | default (printf "%s-config" (include "poolscale.name" .)) | quote }} }
  {{- range .Values.extraVolumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* The same for their containers. It ends within `volumeMounts`. */}}
{{- define "poolscale.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: NODE_NAME
    valueFrom:
      fieldRef: { fieldPath: spec.nodeName }
  {{- range .Values.env }}
  - {{ toJson . }}
  {{- end }}
{{- with .Values.existingSecret }}
envFrom:
  - secretRef: { name: {{ quote . }} }
{{- end }}
resources: {{ toJson .Values.resources }}
securityContext: {{ toJson .Values.securityContext }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - { name: config, mountPath: /etc/poolscale, readOnly: true }
  {{- range .Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}
