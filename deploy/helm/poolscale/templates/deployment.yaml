apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "poolscale.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "poolscale.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "poolscale.selector" . | nindent 6 }}
  # The old daemon stops only once the new one has read its config and reached the database.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels:
        {{- include "poolscale.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # Keeps each replica's node from the other replicas too.
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
        # The daemon reads its config only as it starts.
        checksum/config: {{ toJson .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "poolscale.pod" . | nindent 6 }}
      containers:
        - name: poolscale
          args: [daemon]
          {{- if .Values.service.enabled }}
          ports:
            - { name: http, containerPort: {{ .Values.service.port }} }
          {{- end }}
          # There is no liveness probe: the daemon outlasts a database that is away, and a restart would not help.
          startupProbe:
            exec: { command: [poolscale, health] }
            periodSeconds: 5
            timeoutSeconds: 20
            failureThreshold: 60
          {{- include "poolscale.container" . | nindent 10 }}
