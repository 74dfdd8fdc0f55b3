apiVersion: batch/v1
kind: Job
metadata:
  name: network-fault
spec:
  backoffLimit: 0
  # Ends a Job that found no node, so that a label set next week does not set it off. Keep it above DURATION_S.
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {rankscope.io/network-fault: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: inject
          image: nicolaka/netshoot:v0.14
          command: [sh, /lab/inject.sh]
          env:
            - {name: FAULT, value: rate=100mbit} # or delay=20ms, or loss=1%
            - {name: DURATION_S, value: "300"}
            - {name: INTERFACE, value: ""} # empty for that of the default route
          resources: # equal, so that it is the last to be killed when the node runs short
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
          volumeMounts:
            - {name: lab, mountPath: /lab, readOnly: true}
      volumes:
        - {name: lab, configMap: {name: network-fault}}
