# gRPC is in this route too, since a controller may refuse a GRPCRoute and an HTTPRoute that share a host name.
# No rule has a timeout, since streams stay open for days. None leads to /metrics.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: reach
spec:
  parentRefs: [{name: reach}]
  rules:
    - matches:
        - {method: POST, headers: [{name: content-type, value: application/grpc}]}
        - {method: POST, headers: [{name: content-type, value: application/grpc+proto}]}
      backendRefs: [{name: reach-gateway, port: 8081}]
      timeouts: {request: 0s}
    - matches:
        - path: {type: Exact, value: /}
        - path: {type: PathPrefix, value: /dashboard}
        - path: {type: PathPrefix, value: /v1}
        - path: {type: Exact, value: /openapi.json}
        - path: {type: Exact, value: /mcp}
        - path: {type: PathPrefix, value: /a2a}
        - path: {type: Exact, value: /.well-known/agent-card.json}
        - path: {type: Exact, value: /.well-known/agent.json}
      backendRefs: [{name: reach-gateway, port: 8080}]
      timeouts: {request: 0s}
