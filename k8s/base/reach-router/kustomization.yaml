apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml, autoscaler.yaml, network-policy.yaml]
labels:
  - pairs: {app.kubernetes.io/name: reach-router, app.kubernetes.io/part-of: reach}
configMapGenerator:
  - name: reach-router-defaults
    literals:
      - REACH_LISTEN=0.0.0.0:8080
      # Long enough for new requests to go elsewhere.
      - REACH_STOP_DELAY_MS=5000
      - REACH_REGISTRY_URL=http://reach-registry:8080
      - REACH_TRACKER_URL=http://reach-protocol-tracker:8080
      - REACH_EMBEDDING_THREADS=1
      # The public authorities, and any in the ConfigMap `reach-authorities`.
      - SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
      - SSL_CERT_DIR=/etc/reach/authorities
