apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reach-registry
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: reach-registry}
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 700m}
