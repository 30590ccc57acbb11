# When a drift alert holds, and when it ends.
rule_files: [../rules/models.yml]
evaluation_interval: 1m

tests:
  - name: Alerts hold through an outage of the exporter, and end when it is back with a 0
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x4 stale _x114 0x5}
      - {series: 'mmc_model_version_changed{model="cxr",job="mmc-exporter",instance="a"}', values: 1x4 stale _x114 0x5}
      - {series: 'mmc_model_info{model="cxr",job="mmc-exporter",instance="a"}', values: 1x4 stale _x114 1x5}
      - {series: 'up{job="mmc-exporter",instance="a"}', values: 1x4 0x114 1x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 119m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}
          - {labels: '{alertname="MMCModelVersionChanged"}', value: 1}
      - expr: count by (alertname) (ALERTS)
        eval_time: 120m
        exp_samples: []

  - name: Drift holds when the exporter restarts without its store, and so has no scores
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x4 stale}
      - {series: 'mmc_model_info{model="cxr",job="mmc-exporter",instance="a"}', values: 1x60}
      - {series: 'up{job="mmc-exporter",instance="a"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}

  - name: Drift holds when Prometheus was down as well, and has only its own old record
    interval: 1m
    input_series:
      - {series: 'mmc:paging{metric="drift_active",model="cxr",scope="overall"}', values: 1}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}

  - name: Two replicas page once
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x10}
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}

  - name: A replaced pod neither pages twice nor holds the alert
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x4}
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="b"}', values: _x6 1x9 0x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}
      - expr: count by (alertname) (ALERTS)
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}
      - expr: count by (alertname) (ALERTS)
        eval_time: 16m
        exp_samples: []

  - name: A replica that is cut off from the store does not hold the alert
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x10}
      - {series: 'mmc_audit_events_total{job="mmc-exporter",instance="a"}', values: 7x10}
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="b"}', values: 1x4 0x5}
      - {series: 'mmc_audit_events_total{job="mmc-exporter",instance="b"}', values: 7x4 8x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}
      - expr: count by (alertname) (ALERTS)
        eval_time: 5m
        exp_samples: []

  - name: A point of care that is no longer exported resolves, and a later outage does not bring it back
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 0x9 stale}
      - {series: 'mmc_drift_active{model="cxr",scope="point_of_care",point_of_care="ICU",job="mmc-exporter",instance="a"}', values: 1x4 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="MMCPointOfCareDrift"}', value: 1}
      - expr: count by (alertname) (ALERTS)
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS)
        eval_time: 30m
        exp_samples: []

  - name: A model that a new pod no longer has resolves, and a later outage does not bring it back
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x4 stale}
      - {series: 'mmc_model_info{model="cxr",job="mmc-exporter",instance="a"}', values: 1x4 stale}
      - {series: 'up{job="mmc-exporter",instance="a"}', values: 1x4 stale}
      - {series: 'up{job="mmc-exporter",instance="b"}', values: _x5 1x19 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}
      - expr: count by (alertname) (ALERTS)
        eval_time: 16m
        exp_samples: []
      - expr: count by (alertname) (ALERTS)
        eval_time: 40m
        exp_samples: []

  - name: A live exporter of other models does not end the alert of one that is down
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall",job="mmc-exporter",instance="a"}', values: 1x4 stale}
      - {series: 'mmc_model_info{model="cxr",job="mmc-exporter",instance="a"}', values: 1x4 stale}
      - {series: 'up{job="mmc-exporter",instance="a"}', values: 1x4 0x60}
      - {series: 'mmc_model_info{model="ct",job="mmc-exporter",instance="b"}', values: 1x60}
      - {series: 'up{job="mmc-exporter",instance="b"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="MMCDriftDetected"}', value: 1}
