# Lets the guardian cordon nodes. An exporter's word can do that, so only those of the namespaces below are scraped.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: guardian}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enforce}
  - target: {kind: Deployment, name: collector}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --exporter-namespace=gpu-operator}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --exporter-namespace=nvidia-gpu-operator}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --exporter-namespace=kube-system}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --exporter-namespace=monitoring}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --exporter-namespace=rankscope-lab}
