# Retention is a flag, not a setting: docker-compose.yml passes --storage.tsdb.retention.time=5y.
global:
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: mmc-exporter
    static_configs:
      - targets: ["exporter:10049"]
