# A small data-parallel job on two nodes of eight GPUs, which logs what rankscope reads.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rankscope-lab
resources:
  - job.yaml
configMapGenerator:
  - name: training
    files: [run.sh, train.py]
