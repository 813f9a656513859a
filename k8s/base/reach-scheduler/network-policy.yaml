apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reach-scheduler
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: reach-scheduler}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
      from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [reach-gateway]
        - namespaceSelector:
            matchLabels: {reach-metrics: allowed}
