apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reach-registry
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reach-registry}
