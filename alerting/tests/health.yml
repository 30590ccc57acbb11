# Each alert about the monitor, silent and then firing. The clock starts at 1970-01-01 00:00.
rule_files: [../rules/models.yml, ../rules/health.yml]
group_eval_order: [mmc-models, mmc-health]
evaluation_interval: 4m

tests:
  - name: Scores go stale 60 hours after the delay that results are allowed
    interval: 4m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x75}
      - {series: 'mmc_window_end_timestamp_seconds{model="cxr"}', values: -259200x75}
      - {series: 'mmc_result_delay_seconds{model="cxr"}', values: 46800x75}
      - {series: 'mmc_last_success_timestamp_seconds{model="cxr"}', values: 0x75}
    alert_rule_test:
      - {alertname: MMCScoresStale, eval_time: 88m, exp_alerts: []}
      - alertname: MMCScoresStale
        eval_time: 100m
        exp_alerts:
          - exp_labels: {model: cxr, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: the drift scores are out of date'
              description: The monitor is 2.5 days behind. The last day that it has seen is 1969-12-28. New drift would go unnoticed.
              action: Read the exporter's log. If its passes succeed, the mirror has stopped getting new studies.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcscoresstale

  - name: Being four days behind pages, also while the exporter is down
    interval: 4m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0 0 stale}
      - {series: 'mmc_window_end_timestamp_seconds{model="cxr"}', values: -345600 -345600 stale}
      - {series: 'mmc_result_delay_seconds{model="cxr"}', values: 3600 3600 stale}
    alert_rule_test:
      - {alertname: MMCMonitorBlind, eval_time: 88m, exp_alerts: []}
      - alertname: MMCMonitorBlind
        eval_time: 100m
        exp_alerts:
          - exp_labels: {model: cxr, severity: critical, service: mmc-exporter, topic: monitor}
            exp_annotations:
              summary: 'cxr: not monitored for days'
              description: The monitor is 4.0 days behind. The last day that it has seen is 1969-12-27. New drift would go unnoticed.
              action: Read the exporter's log. If its passes succeed, the mirror has stopped getting new studies.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcmonitorblind

  - name: Four days without a sound pass page, though rows still arrive
    interval: 4m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x75}
      - {series: 'mmc_window_end_timestamp_seconds{model="cxr"}', values: 0x75}
      - {series: 'mmc_result_delay_seconds{model="cxr"}', values: 0x75}
      - {series: 'mmc_last_success_timestamp_seconds{model="cxr"}', values: -342000x75}
    alert_rule_test:
      - {alertname: MMCMonitorBlind, eval_time: 88m, exp_alerts: []}
      - alertname: MMCMonitorBlind
        eval_time: 100m
        exp_alerts:
          - exp_labels: {model: cxr, severity: critical, service: mmc-exporter, topic: monitor}
            exp_annotations:
              summary: 'cxr: not monitored for days'
              description: The monitor is 4.0 days behind. The last day that it has seen is 1969-12-31. New drift would go unnoticed.
              action: Read the exporter's log. If its passes succeed, the mirror has stopped getting new studies.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcmonitorblind

  - name: A model that never succeeded pages, and one that is collecting its reference does not
    interval: 4m
    input_series:
      - {series: 'mmc_model_info{model="cxr"}', values: 1x725}
      - {series: 'mmc_model_info{model="new"}', values: 1x725}
      - {series: 'mmc_drift_active{model="new",scope="overall"}', values: 0x725}
      - {series: 'mmc_window_scored{model="new",scope="overall"}', values: 0x725}
      - {series: 'mmc_scope_calibrated{model="new",scope="overall"}', values: 0x725}
      - {series: 'mmc_window_end_timestamp_seconds{model="new"}', values: 0x725}
    alert_rule_test:
      - {alertname: MMCNoScores, eval_time: 47h, exp_alerts: []}
      - alertname: MMCNoScores
        eval_time: 48h4m
        exp_alerts:
          - exp_labels: {model: cxr, severity: critical, service: mmc-exporter, topic: monitor}
            exp_annotations:
              summary: 'cxr: no drift score for two days'
              description: Either no pass over cxr has ever succeeded, or the whole site has too few images to score.
              action: Run `mmc-exporter check`, which says what is in the way.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcnoscores

  - name: Passes fail for two hours
    interval: 4m
    input_series:
      - {series: 'mmc_last_run_success{model="cxr"}', values: 1 0x40}
    alert_rule_test:
      - {alertname: MMCPassesFailing, eval_time: 2h, exp_alerts: []}
      - alertname: MMCPassesFailing
        eval_time: 2h8m
        exp_alerts:
          - exp_labels: {model: cxr, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: scoring keeps failing'
              description: Every try to read and score new images has failed for two hours. The exporter goes on trying each hour.
              action: Read the last error in the exporter's log. It names the cause and the next step.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcpassesfailing

  - name: The source is down for 90 minutes
    interval: 4m
    input_series:
      - {series: 'mmc_source_up{model="cxr"}', values: 1 0x40}
    alert_rule_test:
      - {alertname: MMCSourceDown, eval_time: 88m, exp_alerts: []}
      - alertname: MMCSourceDown
        eval_time: 100m
        exp_alerts:
          - exp_labels: {model: cxr, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: the mirror cannot be reached'
              description: The exporter has not reached its source of studies for 90 minutes. It will catch up by itself once it does.
              action: Check the mirror's database, the network to it, and the exporter's login. `mmc-exporter check` tries them.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcsourcedown

  - name: The store is down
    interval: 4m
    input_series:
      - {series: 'mmc_store_up{job="mmc-exporter"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: MMCStoreDown, eval_time: 16m, exp_alerts: []}
      - alertname: MMCStoreDown
        eval_time: 24m
        exp_alerts:
          - exp_labels: {job: mmc-exporter, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: The drift monitor cannot reach its own database
              description: Nothing new can be scored until the store answers. Open alerts stay open.
              action: Check the store's PostgreSQL server and its disk.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcstoredown

  - name: A reload fails
    interval: 4m
    input_series:
      - {series: 'mmc_config_last_reload_successful{job="mmc-exporter"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: MMCConfigReloadFailed, eval_time: 16m, exp_alerts: []}
      - alertname: MMCConfigReloadFailed
        eval_time: 24m
        exp_alerts:
          - exp_labels: {job: mmc-exporter, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: The drift monitor refused its new configuration
              description: It still runs on the old one, and would not start again with the new one.
              action: The exporter's log names the mistake. Mend it, and reload.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcconfigreloadfailed

  - name: The exporter is down once its last replica is
    interval: 4m
    input_series:
      - {series: 'up{job="mmc-exporter",instance="a"}', values: 0x20}
      - {series: 'up{job="mmc-exporter",instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: MMCExporterDown, eval_time: 52m, exp_alerts: []}
      - alertname: MMCExporterDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: mmc-exporter, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: The drift monitor is down
              description: Prometheus has not reached mmc-exporter for 15 minutes. Open alerts stay open, and no new drift is found.
              action: Start the exporter. It catches up by itself.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcexporterdown

  - name: The exporter is down when it has no target
    interval: 4m
    input_series:
      - {series: 'up{job="mmc-exporter"}', values: 1 stale}
    alert_rule_test:
      - {alertname: MMCExporterDown, eval_time: 16m, exp_alerts: []}
      - alertname: MMCExporterDown
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: The drift monitor is down
              description: Prometheus has not reached mmc-exporter for 15 minutes. Open alerts stay open, and no new drift is found.
              action: Start the exporter. It catches up by itself.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcexporterdown

  - name: An exporter that was never reached pages
    interval: 4m
    input_series: []
    alert_rule_test:
      - {alertname: MMCExporterGone, eval_time: 47h, exp_alerts: []}
      - alertname: MMCExporterGone
        eval_time: 48h4m
        exp_alerts:
          - exp_labels: {severity: critical, service: mmc-exporter, topic: monitor}
            exp_annotations:
              summary: The drift monitor has been down for two days
              description: Prometheus has reached no mmc-exporter for two days, so no model is being monitored.
              action: Start the exporter. If it runs, see why Prometheus cannot scrape it.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcexportergone

  - name: The watchdog always fires
    interval: 4m
    input_series: []
    alert_rule_test:
      - alertname: Watchdog
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: none, service: mmc-exporter}
            exp_annotations:
              summary: Alerts from the drift monitor are getting through
              description: This alert always fires. If it stops arriving, Prometheus or Alertmanager is down.
              action: Nothing, while it keeps arriving.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#watchdog
