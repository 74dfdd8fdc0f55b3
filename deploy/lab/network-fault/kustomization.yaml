# Slows what one node sends, for a while. The Job waits for a node labelled rankscope.io/network-fault=true.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rankscope-lab
resources:
  - job.yaml
configMapGenerator:
  - name: network-fault
    files: [inject.sh]
