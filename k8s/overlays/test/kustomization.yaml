# The quick start as `make test-k8s` applies it: in a namespace of its own, and without Jaeger.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reach-test
resources: [../quickstart]
configMapGenerator:
  - {name: reach, namespace: reach, behavior: replace, literals: [REACH_INSECURE=1]}
patches:
  - target: {name: jaeger}
    patch: "{apiVersion: v1, kind: Any, metadata: {name: jaeger}, $patch: delete}"
