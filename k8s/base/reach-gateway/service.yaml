apiVersion: v1
kind: Service
metadata:
  name: reach-gateway
spec:
  selector: {app.kubernetes.io/name: reach-gateway}
  ports:
    - {name: api, port: 8080, targetPort: api, appProtocol: kubernetes.io/ws}
    # The same port of the pods. A Gateway API controller takes one protocol for each port of a Service.
    - {name: grpc, port: 8081, targetPort: api, appProtocol: kubernetes.io/h2c}
