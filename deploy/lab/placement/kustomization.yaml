# The training Job, with its pods near each other and its ranks near their GPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../training
patches:
  - path: near.yaml
