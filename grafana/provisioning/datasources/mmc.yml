apiVersion: 1

datasources:
  - name: Prometheus
    uid: mmc-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 1m

  - name: MMC store
    uid: mmc-store
    type: grafana-postgresql-datasource
    access: proxy
    url: postgres:5432
    user: mmc_dashboards
    jsonData:
      database: mmc
      sslmode: disable # the traffic stays on Compose's own network
      postgresVersion: 1500
      maxOpenConns: 5
    secureJsonData:
      password: $__file{/run/secrets/dashboards_password}
