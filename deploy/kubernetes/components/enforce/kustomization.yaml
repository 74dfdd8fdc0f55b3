# Lets the guardian cordon nodes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: guardian}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enforce}
