# Outside databases, tokens and an Ingress. The Secrets `reach` and `reach-tls` are yours to make: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reach
resources: [namespace.yaml, ../../base, ingress.yaml]
images:
  - {name: reach-registry, newName: registry.example.com/reach-registry, newTag: 0.1.0}
  - {name: reach-protocol-tracker, newName: registry.example.com/reach-protocol-tracker, newTag: 0.1.0}
  - {name: reach-router, newName: registry.example.com/reach-router, newTag: 0.1.0}
  - {name: reach-scheduler, newName: registry.example.com/reach-scheduler, newTag: 0.1.0}
  - {name: reach-gateway, newName: registry.example.com/reach-gateway, newTag: 0.1.0}
configMapGenerator:
  - name: reach
    # Any setting can go here, such as OTEL_EXPORTER_OTLP_ENDPOINT. A change rolls every service.
    literals: [REACH_LOG_FORMAT=json]
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 2}
