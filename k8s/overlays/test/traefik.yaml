# A Gateway API controller that serves this namespace and this class alone.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: reach-test
  labels: {reach-test: "true"}
spec:
  controllerName: traefik.io/gateway-controller
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: traefik
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: traefik}
  template:
    metadata:
      labels: {app.kubernetes.io/name: traefik}
    spec:
      serviceAccountName: traefik
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
        sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "443"}]
      containers:
        - name: traefik
          image: traefik:v3.7
          args:
            - --global.checkNewVersion=false
            - --entryPoints.https.address=:443
            - --entryPoints.https.transport.respondingTimeouts.readTimeout=0
            - --providers.kubernetesGateway.namespaces=reach-test
            - --providers.kubernetesGateway.labelSelector=reach-test=true
          readinessProbe:
            tcpSocket: {port: 443}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata:
  name: traefik
spec:
  selector: {app.kubernetes.io/name: traefik}
  ports: [{name: https, port: 443}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: traefik
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: traefik
rules:
  - {apiGroups: [""], resources: [services, secrets, configmaps], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: ["*"], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: traefik
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: traefik}
subjects: [{kind: ServiceAccount, name: traefik}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reach-test
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [get, list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status], resourceNames: [reach-test], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reach-test
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reach-test}
subjects: [{kind: ServiceAccount, name: traefik}]
