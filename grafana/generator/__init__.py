"""Builds grafana/dashboards/*.json: `python -m grafana.generator`."""
