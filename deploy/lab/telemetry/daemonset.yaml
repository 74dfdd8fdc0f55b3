apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dcgm-exporter
spec:
  selector:
    matchLabels: {app: nvidia-dcgm-exporter}
  template:
    metadata:
      labels: {app: nvidia-dcgm-exporter} # the collector finds it by this
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9400"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: dcgm-exporter
          image: nvidia/dcgm-exporter:4.5.2-4.8.1-distroless
          env:
            - {name: DCGM_EXPORTER_COLLECTORS, value: /etc/dcgm-fields/fields.csv}
            - {name: DCGM_EXPORTER_LISTEN, value: ":9400"}
            - {name: DCGM_EXPORTER_KUBERNETES, value: "true"}
            # In ms. At the default of 30 s, two scrapes in a row would be of one sample.
            - {name: DCGM_EXPORTER_INTERVAL, value: "5000"}
            - name: NODE_NAME # or the series would name the pod as their host
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9400}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            failureThreshold: 18
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext: # the profiling fields need root and SYS_ADMIN
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
          volumeMounts:
            - {name: fields, mountPath: /etc/dcgm-fields, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        - {name: fields, configMap: {name: dcgm-fields}}
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources}} # says which pod has which GPU
