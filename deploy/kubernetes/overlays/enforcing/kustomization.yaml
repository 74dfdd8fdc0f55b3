# As standalone, with a guardian that cordons nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../standalone
components:
  - ../../components/enforce
