apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reach-protocol-tracker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: reach-protocol-tracker}
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 700m}
