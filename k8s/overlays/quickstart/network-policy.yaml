# With no tokens, the hub and its stores take connections from this namespace alone.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: this-namespace
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/part-of, operator: NotIn, values: [reach]}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
