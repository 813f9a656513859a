# TLS on the ports of the four services behind the gateway. The Secret `reach-service-tls` is yours to make: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: reach-service-tls-callers
    literals:
      - REACH_TLS_CA=/etc/reach/tls/ca.crt
      - REACH_REGISTRY_URL=https://reach-registry:8080
      - REACH_TRACKER_URL=https://reach-protocol-tracker:8080
      - REACH_ROUTER_URL=https://reach-router:8080
      - REACH_SCHEDULER_URL=https://reach-scheduler:8080
  - name: reach-service-tls-servers
    literals:
      - REACH_TLS_CERT=/etc/reach/tls/tls.crt
      - REACH_TLS_KEY=/etc/reach/tls/tls.key
patches:
  # Each ConfigMap goes in after the service's defaults, and before your settings.
  - target: {kind: Deployment, name: "reach-(registry|protocol-tracker|router|scheduler|gateway)"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/envFrom/1, value: {configMapRef: {name: reach-service-tls-callers}}}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: tls, mountPath: /etc/reach/tls, readOnly: true}}
  - target: {kind: Deployment, name: "reach-(registry|protocol-tracker|router|scheduler)"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/envFrom/1, value: {configMapRef: {name: reach-service-tls-servers}}}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: tls, secret: {secretName: reach-service-tls}}}
      - {op: add, path: /spec/template/spec/containers/0/readinessProbe/httpGet/scheme, value: HTTPS}
      - {op: add, path: /spec/template/spec/containers/0/livenessProbe/httpGet/scheme, value: HTTPS}
      - {op: add, path: /spec/template/metadata/annotations/prometheus.io~1scheme, value: https}
  # The gateway only calls the others, so it gets the authority and not the key.
  - target: {kind: Deployment, name: reach-gateway}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: reach-service-tls, items: [{key: ca.crt, path: ca.crt}]}}
