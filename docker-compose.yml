# `make up` writes the passwords and starts this. See docs/deploy.md.
x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # rotated, unlike the default

x-health: &health {interval: 10s, timeout: 5s, retries: 6, start_period: 2m}

services:
  postgres:
    <<: *service
    image: postgres:17.6-bookworm
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password, store_password, dashboards_password]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres:/docker-entrypoint-initdb.d:ro
    healthcheck:
      <<: *health
      # Over TCP, on which the server that runs the first start's scripts does not listen.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  exporter:
    <<: *service
    build: .
    init: true
    cap_drop: [ALL]
    # libpq ignores a password file that others can read, and Compose cannot set a secret's mode.
    entrypoint: [sh, -c, 'install -m 600 /run/secrets/pgpass "$$PGPASSFILE" && exec mmc-exporter "$$@"', mmc-exporter]
    command: ["${MMC_COMMAND:-demo}", --web.listen-address, ":10049"]
    environment:
      PGPASSFILE: /tmp/pgpass
      MMC_DEMO_URL: postgresql://mmc@postgres/mmc
    secrets: [pgpass]
    volumes:
      - exporter:/var/lib/mmc-exporter
      - ./deploy/mmc.yml:/var/lib/mmc-exporter/mmc.yml:ro
    ports: ["127.0.0.1:10049:10049"]
    depends_on:
      postgres: {condition: service_healthy}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.2
    cap_drop: [ALL]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=5y
      - --web.user-assets=/etc/prometheus/web
      - --web.external-url=${MMC_PROMETHEUS_URL:-http://localhost:9090}
      - --web.route-prefix=/
    volumes:
      - prometheus:/prometheus
      - ./alerting:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    cap_drop: [ALL]
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    secrets: [webhook_token, smtp_password, pagerduty_key]
    volumes:
      - alertmanager:/alertmanager
      - ./alerting:/etc/alertmanager:ro
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.3
    cap_drop: [ALL]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mmc-overview.json
      # For a point of care with a double quote in its name.
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues
      # Grafana would otherwise talk to its makers' servers.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    secrets: [grafana_password, dashboards_password]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

# The audit trail cannot forget, so the demo's volumes are never a real site's.
volumes:
  postgres: {name: "mmc-${MMC_COMMAND:-demo}-postgres"}
  exporter: {name: "mmc-${MMC_COMMAND:-demo}-exporter"}
  prometheus: {name: "mmc-${MMC_COMMAND:-demo}-prometheus"}
  alertmanager: {name: "mmc-${MMC_COMMAND:-demo}-alertmanager"}
  grafana: {name: "mmc-${MMC_COMMAND:-demo}-grafana"}

secrets:
  postgres_password: {file: ./secrets/postgres_password}
  store_password: {file: ./secrets/store_password}
  dashboards_password: {file: ./secrets/dashboards_password}
  grafana_password: {file: ./secrets/grafana_password}
  pgpass: {file: ./secrets/pgpass}
  webhook_token: {file: ./secrets/webhook_token}
  smtp_password: {file: ./secrets/smtp_password}
  pagerduty_key: {file: ./secrets/pagerduty_key}
