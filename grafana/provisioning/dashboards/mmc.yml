apiVersion: 1

providers:
  - name: mmc-exporter
    folder: Model drift
    type: file
    options:
      path: /etc/grafana/dashboards
