# For `probe run --annotate-stragglers`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rankscope-probe
  namespace: rankscope
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rankscope-probe
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rankscope-probe
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rankscope-probe
subjects:
  - kind: ServiceAccount
    name: rankscope-probe
    namespace: rankscope
