apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: rankscope
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rankscope
          args: [serve, api, --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: api
  namespace: rankscope
spec:
  selector: {app.kubernetes.io/name: rankscope, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
