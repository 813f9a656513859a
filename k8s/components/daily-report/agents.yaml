# Each pod takes its own name as its agent id, so the replicas of a Deployment form a pool.
# On a hub with tokens, the Secret `agent-tokens` has one for each Deployment, made with `--prefix`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: collector}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 40
      containers:
        - name: agent
          image: reach-daily-report:dev
          args: [agent, /daily-report/collector.yaml, --metrics-port=9100]
          env:
            - {name: REACH_URL, value: "http://reach-gateway:8080"}
            - {name: OTEL_SERVICE_NAME, value: collector}
            - name: REACH_AGENT_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: REACH_TOKEN
              valueFrom: {secretKeyRef: {name: agent-tokens, key: collector, optional: true}}
          envFrom:
            - configMapRef: {name: reach}
          readinessProbe:
            httpGet: {path: /readyz, port: 9100}
            periodSeconds: 2
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: analyst
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: analyst}
  template:
    metadata:
      labels: {app.kubernetes.io/name: analyst}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 40
      containers:
        - name: agent
          image: reach-daily-report:dev
          args: [agent, /daily-report/analyst.yaml, --metrics-port=9100]
          env:
            - {name: REACH_URL, value: "http://reach-gateway:8080"}
            - {name: OTEL_SERVICE_NAME, value: analyst}
            - name: REACH_AGENT_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: REACH_TOKEN
              valueFrom: {secretKeyRef: {name: agent-tokens, key: analyst, optional: true}}
          envFrom:
            - configMapRef: {name: reach}
          readinessProbe:
            httpGet: {path: /readyz, port: 9100}
            periodSeconds: 2
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reporter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: reporter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reporter}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 40
      containers:
        - name: agent
          image: reach-daily-report:dev
          args: [agent, /daily-report/reporter.yaml, --metrics-port=9100]
          env:
            - {name: REACH_URL, value: "http://reach-gateway:8080"}
            - {name: OTEL_SERVICE_NAME, value: reporter}
            - name: REACH_AGENT_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: REACH_TOKEN
              valueFrom: {secretKeyRef: {name: agent-tokens, key: reporter, optional: true}}
          envFrom:
            - configMapRef: {name: reach}
          readinessProbe:
            httpGet: {path: /readyz, port: 9100}
            periodSeconds: 2
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
