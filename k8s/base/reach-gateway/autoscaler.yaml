apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reach-gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: reach-gateway}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 700m}
