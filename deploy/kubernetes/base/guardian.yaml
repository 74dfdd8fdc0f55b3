# It only reports, until components/enforce is added. Recreate keeps two policies from running at once.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: guardian
  namespace: rankscope
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: guardian}
  template:
    metadata:
      labels: {app.kubernetes.io/component: guardian}
    spec:
      serviceAccountName: rankscope-guardian
      containers:
        - name: rankscope
          args: [serve, guardian, --guard, kubernetes, --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {cpu: "1", memory: 1Gi}
