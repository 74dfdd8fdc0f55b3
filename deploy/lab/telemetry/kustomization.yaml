# NVIDIA's DCGM exporter on each GPU node. Where the GPU Operator runs one already, give it fields.csv instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rankscope-lab
resources:
  - daemonset.yaml
configMapGenerator:
  - name: dcgm-fields
    files: [fields.csv]
