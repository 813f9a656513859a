apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reach-gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: reach-gateway}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
