# The way in from outside. If your cluster has a shared Gateway, leave this out, and name that one in route.yaml.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: reach
spec:
  gatewayClassName: traefik
  listeners:
    - name: https
      hostname: reach.example.com
      port: 443
      protocol: HTTPS
      tls:
        certificateRefs: [{name: reach-tls}]
