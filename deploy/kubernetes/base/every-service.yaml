# Merged into each Deployment of this folder.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rankscope
    spec:
      # Or a Service named rankscope-NAME would add RANKSCOPE_NAME_* to the variables that hold our settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rankscope
          image: rankscope:0.1.0
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: RANKSCOPE_NATS_URL
              valueFrom:
                secretKeyRef: {name: rankscope, key: nats-url}
            - name: RANKSCOPE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: rankscope, key: database-url}
            - name: RANKSCOPE_TOKEN # on a worker it guards /metrics
              valueFrom:
                secretKeyRef: {name: rankscope, key: token}
            - name: RANKSCOPE_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: rankscope, key: read-token, optional: true}
            - {name: TMPDIR, value: /tmp}
          # /healthz answers while NATS or Postgres is down, so that their trouble restarts nothing here.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp # an upload passes through it, and takes twice its size
          emptyDir: {sizeLimit: 10Gi}
