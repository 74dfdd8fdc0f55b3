# For `serve guardian`: it cordons and releases nodes, and says why in an Event. It cannot evict a pod.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rankscope-guardian
  namespace: rankscope
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rankscope-guardian
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rankscope-guardian
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rankscope-guardian
subjects:
  - kind: ServiceAccount
    name: rankscope-guardian
    namespace: rankscope
---
# A Node has no namespace, so its Events go in default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rankscope-guardian
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rankscope-guardian
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rankscope-guardian
subjects:
  - kind: ServiceAccount
    name: rankscope-guardian
    namespace: rankscope
