# The services with their own NATS and Postgres. The guardian only reports.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/stores
