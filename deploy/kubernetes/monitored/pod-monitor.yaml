apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: laneway
spec:
  jobLabel: app.kubernetes.io/name # The rules expect job="laneway".
  selector:
    matchLabels: {app.kubernetes.io/name: laneway}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
