apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reach-scheduler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: reach-scheduler}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 700m}
