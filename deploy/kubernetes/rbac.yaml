# The account that poolscale runs under, and every right that it needs. The Helm chart grants the same.
apiVersion: v1
kind: Namespace
metadata:
  name: poolscale
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolscale
  namespace: poolscale
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolscale
rules:
  # patch labels, taints and cordons a node; delete removes the Node of a destroyed machine.
  # create registers a cordoned Node for a machine that is given up, so that it gets no pod if it joins late.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [pods, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
  # Only so that kubectl describe tells what poolscale does.
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # To place pods as the scheduler does: namespace selectors, limits on attached volumes, and the daemons of a new node.
  - apiGroups: ['']
    resources: [namespaces, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  # Only to show what pods use beside what they request.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolscale
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolscale }
subjects:
  - { kind: ServiceAccount, name: poolscale, namespace: poolscale }
---
# A Node is deleted only if its kubelet's lease is no longer renewed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolscale
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolscale
  namespace: kube-node-lease
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolscale }
subjects:
  - { kind: ServiceAccount, name: poolscale, namespace: poolscale }
