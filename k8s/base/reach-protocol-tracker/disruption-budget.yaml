apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reach-protocol-tracker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reach-protocol-tracker}
