apiVersion: batch/v1
kind: Job
metadata:
  name: training
  namespace: rankscope-lab
spec:
  template:
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Put your nodes' label for the rack or the leaf switch here. Kubernetes has none finer than the zone.
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app.kubernetes.io/name: training}
      containers:
        - name: training
          # Each rank on the CPUs of its GPU's NUMA node.
          args: [torchrun, --numa-binding=node, /lab/train.py, --steps, "2000"]
          resources:
            # Equal to the request, and whole: a kubelet with the static CPU policy then gives the pod its own cores.
            limits: {cpu: "16"}
