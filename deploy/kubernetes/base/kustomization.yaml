# The services, on a NATS and a Postgres of your own. docs/deploying.md says how to make the image and the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac
  - api.yaml
  - workers.yaml
  - collector.yaml
  - guardian.yaml
patches:
  - path: every-service.yaml
    target: {kind: Deployment}
