apiVersion: 1
providers:
  - name: laneway
    type: file
    options: {path: /etc/grafana/dashboards}
