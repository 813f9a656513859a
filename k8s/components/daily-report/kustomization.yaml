# The three agents of examples/daily-report.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [agents.yaml]
