# One PostgreSQL and one Redis, for trying and testing. They have no replica and no backup.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [postgres.yaml, redis.yaml]
