# Outside databases, tokens and a Gateway. The Secrets `reach` and `reach-tls` are yours to make: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reach
resources: [namespace.yaml, ../../base, gateway.yaml, route.yaml]
# For TLS between the services:
# components: [../../components/service-tls]
images:
  - {name: reach-registry, newName: registry.example.com/reach-registry, newTag: 0.2.0}
  - {name: reach-protocol-tracker, newName: registry.example.com/reach-protocol-tracker, newTag: 0.2.0}
  - {name: reach-router, newName: registry.example.com/reach-router, newTag: 0.2.0}
  - {name: reach-scheduler, newName: registry.example.com/reach-scheduler, newTag: 0.2.0}
  - {name: reach-gateway, newName: registry.example.com/reach-gateway, newTag: 0.2.0}
configMapGenerator:
  - name: reach
    # Any setting can go here or in the Secret, which outranks this. A change here rolls every service.
    literals: [REACH_LOG_FORMAT=json]
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 2}
