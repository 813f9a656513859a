apiVersion: v1
kind: Service
metadata:
  name: reach-scheduler
spec:
  # Its name gives every pod's address, and callers balance over those. A cluster IP would pin each caller to one pod.
  clusterIP: None
  selector: {app.kubernetes.io/name: reach-scheduler}
  ports:
    - {name: api, port: 8080, targetPort: api}
