# Scale these as you like. docs/performance.md gives the memory that a large run takes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
  namespace: rankscope
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/component: ingest}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rankscope
          args: [serve, ingest, --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "4", memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: diagnose
  namespace: rankscope
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: diagnose}
  template:
    metadata:
      labels: {app.kubernetes.io/component: diagnose}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rankscope
          args: [serve, diagnose, --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: advisor
  namespace: rankscope
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: advisor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: advisor}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rankscope
          args: [serve, advisor, --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {cpu: "1", memory: 1Gi}
