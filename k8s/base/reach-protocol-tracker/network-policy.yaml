apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reach-protocol-tracker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: reach-protocol-tracker}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
      from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [reach-gateway, reach-scheduler, reach-router]
        - namespaceSelector:
            matchLabels: {reach-metrics: allowed}
