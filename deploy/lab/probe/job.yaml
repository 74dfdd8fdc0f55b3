# One round of the probe. run.sh makes it, and its node file.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: prober-
  namespace: rankscope
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/name: rankscope-prober}
    spec:
      restartPolicy: Never
      serviceAccountName: rankscope-probe
      enableServiceLinks: false
      affinity:
        # It would reach its own node without a wire, and every other would look slow beside that.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: rankscope-probe-server}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rankscope
          image: rankscope:0.1.0
          args: [probe, run, --nodes, /etc/probe/nodes.yaml]
          resources:
            requests: {cpu: 500m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: nodes, mountPath: /etc/probe, readOnly: true}
      volumes:
        - {name: nodes, configMap: {name: probe-nodes}}
