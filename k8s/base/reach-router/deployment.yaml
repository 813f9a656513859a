apiVersion: apps/v1
kind: Deployment
metadata:
  name: reach-router
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: reach-router}
  # An old pod stays until its callers have found the new one, which DNS caches may hide for this long.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reach-router, app.kubernetes.io/part-of: reach}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add variables that start with REACH_, one set for each Service.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: reach-router}
      containers:
        - name: router
          image: reach-router:dev
          ports:
            - {name: api, containerPort: 8080}
          envFrom:
            - configMapRef: {name: reach, optional: true}
          env:
            - {name: REACH_LISTEN, value: "0.0.0.0:8080"}
            # Long enough for new requests to go elsewhere.
            - {name: REACH_STOP_DELAY_MS, value: "5000"}
            - {name: REACH_REGISTRY_URL, value: "http://reach-registry:8080"}
            - {name: REACH_TRACKER_URL, value: "http://reach-protocol-tracker:8080"}
            - {name: REACH_EMBEDDING_MODEL, value: /model}
            - {name: REACH_EMBEDDING_THREADS, value: "1"}
            - name: DATABASE_URL
              valueFrom: {secretKeyRef: {name: reach, key: DATABASE_URL}}
            - name: REDIS_URL
              valueFrom: {secretKeyRef: {name: reach, key: REDIS_URL}}
            - name: REACH_AUTH_SECRET
              valueFrom: {secretKeyRef: {name: reach, key: REACH_AUTH_SECRET, optional: true}}
            - name: REACH_AUTH_SECOND_SECRET
              valueFrom: {secretKeyRef: {name: reach, key: REACH_AUTH_SECOND_SECRET, optional: true}}
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
