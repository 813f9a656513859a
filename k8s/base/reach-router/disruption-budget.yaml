apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reach-router
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reach-router}
