# One NATS and one Postgres, for a cluster that has none. Neither is replicated or backed up.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - nats.yaml
  - postgres.yaml
configMapGenerator:
  - name: nats
    namespace: rankscope
    files: [nats.conf]
