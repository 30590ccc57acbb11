# The monitor's own health. `max by (model)` lets one sound replica speak for all, and [10m] bridges a restart.
groups:
  - name: mmc-health
    rules:
      # How far behind a model is, beyond the delay that its results are allowed.
      - record: mmc:behind_seconds
        expr: |
          max by (model) (
            time() - mmc:current{metric="last_success_timestamp_seconds"}
            or (
              time() - mmc:current{metric="window_end_timestamp_seconds"}
              - on (model) group_left () mmc:current{metric="result_delay_seconds"}
            )
          )

      # With a daily pass, sound scores are up to 48 h behind. A site that is shut at weekends reaches about 58 h.
      - alert: MMCScoresStale
        expr: mmc:behind_seconds > 60 * 3600
        for: 30m
        labels: &warning {severity: warning, service: mmc-exporter}
        annotations:
          summary: '{{ $labels.model }}: the drift scores are out of date'
          description: &behind >-
            The monitor is {{ range query (printf "%f / 86400" $value) }}{{ printf "%.1f" .Value }}{{ end }} days behind.
            {{- range query (printf "mmc:current{metric='window_end_timestamp_seconds', model=%q} - 86400 + on (model) group_left () mmc:to_noon_seconds" $labels.model) }}
            The last day that it has seen is {{ .Value | humanizeTimestamp | printf "%.10s" }}.{{ end }}
            New drift would go unnoticed.
          action: &catch-up Read the exporter's log. If its passes succeed, the mirror has stopped getting new studies.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcscoresstale'

      - alert: MMCMonitorBlind
        expr: mmc:behind_seconds > 4 * 86400
        for: 30m
        labels: &critical {severity: critical, service: mmc-exporter, topic: monitor}
        annotations:
          summary: '{{ $labels.model }}: not monitored for days'
          description: *behind
          action: *catch-up
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcmonitorblind'

      - alert: MMCNoScores
        expr: |
          group by (model) (
            present_over_time(mmc_model_info[10m]) unless on (model) mmc:current{metric="window_end_timestamp_seconds"}
            or (
              mmc:current{metric="window_scored", scope="overall"} == 0
              and ignoring (metric) mmc:current{metric="scope_calibrated"} == 1
            )
          )
        for: 2d
        labels: *critical
        annotations:
          summary: '{{ $labels.model }}: no drift score for two days'
          description: Either no pass over {{ $labels.model }} has ever succeeded, or the whole site has too few images to score.
          action: Run `mmc-exporter check`, which says what is in the way.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcnoscores'

      # In two hours a pass has been tried eight times.
      - alert: MMCPassesFailing
        expr: max by (model) (last_over_time(mmc_last_run_success[10m])) == 0
        for: 2h
        labels: *warning
        annotations:
          summary: '{{ $labels.model }}: scoring keeps failing'
          description: Every try to read and score new images has failed for two hours. The exporter goes on trying each hour.
          action: Read the last error in the exporter's log. It names the cause and the next step.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcpassesfailing'

      - alert: MMCSourceDown
        expr: max by (model) (last_over_time(mmc_source_up[10m])) == 0
        for: 90m
        labels: *warning
        annotations:
          summary: '{{ $labels.model }}: the mirror cannot be reached'
          description: The exporter has not reached its source of studies for 90 minutes. It will catch up by itself once it does.
          action: Check the mirror's database, the network to it, and the exporter's login. `mmc-exporter check` tries them.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcsourcedown'

      - alert: MMCStoreDown
        expr: max by (job) (last_over_time(mmc_store_up[10m])) == 0
        for: 15m
        labels: *warning
        annotations:
          summary: The drift monitor cannot reach its own database
          description: Nothing new can be scored until the store answers. Open alerts stay open.
          action: Check the store's PostgreSQL server and its disk.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcstoredown'

      - alert: MMCConfigReloadFailed
        expr: min by (job) (mmc_config_last_reload_successful) == 0
        for: 15m
        labels: *warning
        annotations:
          summary: The drift monitor refused its new configuration
          description: It still runs on the old one, and would not start again with the new one.
          action: The exporter's log names the mistake. Mend it, and reload.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcconfigreloadfailed'

      - alert: MMCExporterDown
        expr: max by (job) (up{job=~"mmc-exporter.*"}) == 0 or absent(up{job=~"mmc-exporter.*"})
        for: 15m
        labels: *warning
        annotations:
          summary: The drift monitor is down
          description: Prometheus has not reached {{ or $labels.job "mmc-exporter" }} for 15 minutes. Open alerts stay open, and no new drift is found.
          action: Start the exporter. It catches up by itself.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcexporterdown'

      # MMCMonitorBlind needs a model's last scores, which a Prometheus that never reached the exporter lacks.
      - alert: MMCExporterGone
        expr: absent(mmc_model_info)
        for: 2d
        labels: *critical
        annotations:
          summary: The drift monitor has been down for two days
          description: Prometheus has reached no mmc-exporter for two days, so no model is being monitored.
          action: Start the exporter. If it runs, see why Prometheus cannot scrape it.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcexportergone'

      - alert: Watchdog
        expr: vector(1)
        labels: {severity: none, service: mmc-exporter}
        annotations:
          summary: Alerts from the drift monitor are getting through
          description: This alert always fires. If it stops arriving, Prometheus or Alertmanager is down.
          action: Nothing, while it keeps arriving.
          dashboard: mmc-health
          runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#watchdog'
