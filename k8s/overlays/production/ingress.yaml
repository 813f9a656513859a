# For ingress-nginx, which takes one protocol for each Ingress. Neither leads to /metrics.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: reach-grpc
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
    # The hub has its own limits. This one would count all the messages of a stream together.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
spec:
  ingressClassName: nginx
  tls:
    - {hosts: [reach.example.com], secretName: reach-tls}
  rules:
    - host: reach.example.com
      http:
        paths:
          - path: /reach.v1.
            pathType: ImplementationSpecific
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /grpc.
            pathType: ImplementationSpecific
            backend: {service: {name: reach-gateway, port: {name: api}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: reach-http
  annotations:
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    # The hub has its own limits. This one would count all the messages of a stream together.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
spec:
  ingressClassName: nginx
  tls:
    - {hosts: [reach.example.com], secretName: reach-tls}
  rules:
    - host: reach.example.com
      http:
        paths:
          - path: /v1
            pathType: Prefix
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /openapi.json
            pathType: ImplementationSpecific
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /
            pathType: Exact
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /dashboard
            pathType: Prefix
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /mcp
            pathType: Exact
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /a2a
            pathType: Prefix
            backend: {service: {name: reach-gateway, port: {name: api}}}
          - path: /.well-known/agent-card.json
            pathType: ImplementationSpecific
            backend: {service: {name: reach-gateway, port: {name: api}}}
