apiVersion: v1
kind: Namespace
metadata:
  name: rankscope-lab
  labels:
    # The exporter needs SYS_ADMIN and a host path, and the network fault NET_ADMIN and the host's network.
    pod-security.kubernetes.io/enforce: privileged
