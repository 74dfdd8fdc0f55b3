# The namespace, and the three accounts that use the Kubernetes API. The other services mount no token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - collector.yaml
  - guardian.yaml
  - probe.yaml
