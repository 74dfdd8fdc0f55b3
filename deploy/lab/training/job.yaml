apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completionMode: Indexed
  completions: 2 # the nodes: change it with parallelism and PET_NNODES
  parallelism: 2
  backoffLimitPerIndex: 0 # with backoffLimit, the first failure would delete the other pods, and their logs
  template:
    metadata:
      labels: {app.kubernetes.io/name: training}
    spec:
      restartPolicy: Never
      subdomain: training
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: training}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: training
          image: pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime
          command: [sh, /lab/run.sh]
          args: [torchrun, /lab/train.py, --steps, "2000"]
          env:
            # torchrun reads these for the options that its command lacks.
            - {name: PET_NNODES, value: "2"}
            - {name: PET_NPROC_PER_NODE, value: gpu}
            - {name: PET_MASTER_ADDR, value: training-0.training}
            - {name: PET_MASTER_PORT, value: "29500"}
            - name: PET_NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - {name: NCCL_DEBUG, value: INFO}
            - {name: TORCH_FR_BUFFER_SIZE, value: "2000"}
            - {name: TORCH_FR_DUMP_TEMP_FILE, value: /dumps/trace_rank_}
            - {name: TORCH_NCCL_DUMP_ON_TIMEOUT, value: "1"}
            - {name: PYTHONUNBUFFERED, value: "1"}
            # The image has no account with this number, and PyTorch asks for the user's name.
            - {name: USER, value: lab}
            - {name: HOME, value: /tmp}
          resources:
            requests: {cpu: "16", memory: 64Gi}
            limits: {memory: 64Gi, nvidia.com/gpu: 8}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: lab, mountPath: /lab, readOnly: true}
            - {name: dumps, mountPath: /dumps}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: lab, configMap: {name: training}}
        - {name: dumps, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}} # NCCL needs more than the usual 64 MiB
        - {name: tmp, emptyDir: {}}
---
# By this the pods find the first.
apiVersion: v1
kind: Service
metadata:
  name: training
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: training}
