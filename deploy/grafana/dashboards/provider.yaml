apiVersion: 1
providers:
  - name: Reach
    options: {path: /etc/grafana/provisioning/dashboards}
