apiVersion: v1
kind: Namespace
metadata:
  name: reach
  labels: {pod-security.kubernetes.io/enforce: restricted}
