apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: mmc-exporter
  labels: {app.kubernetes.io/name: mmc-exporter}
spec:
  # The `job` label is the Service's name, which the rules expect to start with mmc-exporter.
  selector:
    matchLabels: {app.kubernetes.io/name: mmc-exporter}
  endpoints:
    - port: http
      interval: 1m
