# Production as `make test-k8s` applies it, with what a real cluster would have around it. The test makes the Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reach-test
resources: [../production, traefik.yaml]
components: [../../components/stores, ../../components/daily-report, ../../components/service-tls]
configMapGenerator:
  # The first outranks a default of the router's. The Secret outranks the second.
  - {name: reach, namespace: reach, behavior: merge, literals: [REACH_EMBEDDING_THREADS=2, REACH_MAX_KEY_BYTES=100]}
  - name: postgres-access
    literals: ["pg_hba.conf=local all all trust\nhostssl all all all scram-sha-256"]
patches:
  - target: {kind: Gateway}
    patch: |
      - {op: replace, path: /spec/gatewayClassName, value: reach-test}
      - {op: replace, path: /spec/listeners/0/hostname, value: traefik}
  - path: postgres-tls.yaml
  - path: redis-tls.yaml
