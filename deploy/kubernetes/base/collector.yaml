# Only one, since each would scrape every exporter. It is an ingest worker too, and so has as much memory.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
  namespace: rankscope
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/component: collector}
    spec:
      serviceAccountName: rankscope-collector
      containers:
        - name: rankscope
          args: [serve, ingest, --kubernetes, --host, 0.0.0.0, --port, "8000"]
          env:
            - name: RANKSCOPE_NOTIFY
              valueFrom:
                secretKeyRef: {name: rankscope, key: notify-url, optional: true}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "4", memory: 3Gi}
