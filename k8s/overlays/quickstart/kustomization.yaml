# A whole hub to try: its own PostgreSQL, Redis and Jaeger, and the daily report's agents. It asks for no token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reach
resources: [namespace.yaml, ../../base, jaeger.yaml, network-policy.yaml]
components: [../../components/stores, ../../components/daily-report]
configMapGenerator:
  - name: reach
    literals: [REACH_INSECURE=1, "OTEL_EXPORTER_OTLP_ENDPOINT=http://jaeger:4318"]
secretGenerator:
  - name: reach
    literals:
      - POSTGRES_PASSWORD=quickstart
      - DATABASE_URL=postgres://reach:quickstart@postgres/reach
      - REDIS_URL=redis://redis:6379
patches:
  - target: {kind: NetworkPolicy, name: reach-gateway}
    patch: |
      - {op: add, path: /spec/ingress/0/from, value: [{podSelector: {}}]}
