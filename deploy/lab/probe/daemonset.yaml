# A DaemonSet stays on a cordoned node, so a later probe can clear it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: probe
  namespace: rankscope
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rankscope-probe-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rankscope-probe-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rankscope
          image: rankscope:0.1.0
          args: [probe, serve, --host, 0.0.0.0, --port, "7373"]
          ports:
            - {name: probe, containerPort: 7373}
          readinessProbe:
            tcpSocket: {port: probe}
          resources: # no limit on CPU: a throttled server would read as a slow node
            requests: {cpu: 250m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# The server has no authentication.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: probe
  namespace: rankscope
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: rankscope-probe-server}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: rankscope-prober}
      ports:
        - port: 7373
