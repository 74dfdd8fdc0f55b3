apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  namespace: rankscope
spec:
  serviceName: postgres
  selector:
    matchLabels: {app.kubernetes.io/name: postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postgres}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999 # the image's postgres
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17.11-trixie
          env:
            - {name: POSTGRES_USER, value: rankscope}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: rankscope, key: postgres-password}
            # A folder within the volume, whose root is not ours and may hold lost+found.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
          ports:
            - {name: client, containerPort: 5432}
          # Over TCP, because the first start runs a temporary server that answers on the socket alone.
          # No liveness probe: it would kill a recovery, and a Postgres that fails exits.
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, rankscope]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
  namespace: rankscope
spec:
  selector: {app.kubernetes.io/name: postgres}
  ports:
    - {name: client, port: 5432, targetPort: client}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
  namespace: rankscope
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: rankscope}
      ports:
        - port: 5432
