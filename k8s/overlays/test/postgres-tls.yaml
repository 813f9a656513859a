# It takes no connection without TLS.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  template:
    spec:
      containers:
        - name: postgres
          args:
            - postgres
            - --max_connections=300
            - --hba_file=/access/pg_hba.conf
            - --ssl=on
            - --ssl_cert_file=/tls/tls.crt
            - --ssl_key_file=/tls/tls.key
          volumeMounts:
            - {name: access, mountPath: /access}
            - {name: tls, mountPath: /tls}
      volumes:
        - {name: access, configMap: {name: postgres-access}}
        # PostgreSQL refuses a key that everyone can read. 416 is the mode 0640.
        - {name: tls, secret: {secretName: stores-tls, defaultMode: 416}}
