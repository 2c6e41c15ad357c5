# docs/clusters/helm.md has the commands and an example.

image:
  # Build it from the Dockerfile, and push it to a registry of yours.
  repository: registry.example.com/poolscale
  # Default: the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# poolscale.yaml. Leave kubeconfig out, and take each secret from the environment, as in '${HCLOUD_TOKEN}'.
config: {}
# Instead of config: a ConfigMap of yours with the key poolscale.yaml, and any file that it names.
existingConfigMap: ''

# A Secret of yours whose keys become the environment: POOLSCALE_MONGODB_URL and your tokens.
existingSecret: poolscale
env: []

# With a list here, each install, upgrade and rollback saves these rules and removes all others; [] removes them all.
# Without one, the chart leaves the stored rules alone.
# rules:
#   - pool: web
#     maxMemoryRatio: 1
#     templates: [{ iaas: hz, type: cx23, zone: fsn1 }]

# Several may run at once, since they share the database's locks.
replicaCount: 1

# For the API, the dashboard and the metrics. The config needs http: { listen: ':8420', token: … }.
service:
  enabled: false
  port: 8420

rbac:
  create: true
serviceAccount:
  create: true
  # Default: that of the Deployment.
  name: ''
  annotations: {}

resources:
  requests: { cpu: 100m, memory: 256Mi }
# It must get a place when the cluster is full, since only it can make room.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations:
  - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
# Default: a preference for control-plane nodes.
affinity: {}
podAnnotations: {}
podLabels: {}
# For secrets that are files, and for the programs of hooks.
extraVolumes: []
extraVolumeMounts: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
