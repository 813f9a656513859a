apiVersion: v1
kind: Service
metadata:
  name: reach-gateway
spec:
  selector: {app.kubernetes.io/name: reach-gateway}
  ports:
    - {name: api, port: 8080, targetPort: api}
