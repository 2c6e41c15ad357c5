# Needs rbac.yaml, and a ConfigMap and a Secret that are both named poolscale. docs/clusters/kubernetes.md has the commands.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolscale
  namespace: poolscale
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: poolscale }
  template:
    metadata:
      labels: { app.kubernetes.io/name: poolscale }
      annotations:
        # Keeps each replica's node from the other replicas too.
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    spec:
      serviceAccountName: poolscale
      # It must get a place when the cluster is full, since only it can make room.
      priorityClassName: system-cluster-critical
      tolerations:
        - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - { key: node-role.kubernetes.io/control-plane, operator: Exists }
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: poolscale
          # Build it from the Dockerfile, and push it to a registry of yours.
          image: registry.example.com/poolscale:0.1.0
          args: [daemon]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          envFrom:
            - secretRef: { name: poolscale }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/poolscale, readOnly: true }
      volumes:
        - name: config
          configMap: { name: poolscale }
