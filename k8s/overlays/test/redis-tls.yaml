# It takes no connection without TLS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  template:
    spec:
      containers:
        - name: redis
          args: [--save, "", --port, "0", --tls-port, "6379", --tls-auth-clients, "no",
            --tls-cert-file, /tls/tls.crt, --tls-key-file, /tls/tls.key]
          volumeMounts:
            - {name: tls, mountPath: /tls}
      volumes:
        - {name: tls, secret: {secretName: stores-tls}}
