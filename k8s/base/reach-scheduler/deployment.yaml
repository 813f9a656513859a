apiVersion: apps/v1
kind: Deployment
metadata:
  name: reach-scheduler
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: reach-scheduler}
  # An old pod stays until its callers have found the new one, which DNS caches may hide for this long.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reach-scheduler, app.kubernetes.io/part-of: reach}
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
            matchLabels: {app.kubernetes.io/name: reach-scheduler}
      containers:
        - name: scheduler
          image: reach-scheduler:dev
          ports:
            - {name: api, containerPort: 8080}
          # A later source outranks an earlier one.
          envFrom:
            - configMapRef: {name: reach-scheduler-defaults}
            - configMapRef: {name: reach, optional: true}
            - secretRef: {name: reach}
          volumeMounts:
            - {name: authorities, mountPath: /etc/reach/authorities, readOnly: true}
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
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: authorities
          configMap: {name: reach-authorities, optional: true}
