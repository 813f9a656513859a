apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reach-scheduler
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reach-scheduler}
