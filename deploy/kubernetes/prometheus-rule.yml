# Made from alerting/rules/health.yml by `python -m alerting.build`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mmc-exporter-health
  labels: {app.kubernetes.io/name: mmc-exporter}
spec:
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
---
# Made from alerting/rules/models.yml by `python -m alerting.build`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mmc-exporter-models
  labels: {app.kubernetes.io/name: mmc-exporter}
spec:
  # The exporter decides when each of these alerts opens and closes, so no rule here holds a condition of its own.
  # A rule reads mmc_alert_open, or a yes-or-no metric that says the same. Copy MMCPointOfCareSilent for a new one.
  #
  # One group, because its rules run in order: the alerts read what the records above them have just written.
  groups:
    - name: mmc-models
      interval: 1m # under the five minutes for which mmc:current can see its own last value
      rules:
        # Of the exporters that have read a model's scores, the one that has seen the most of the store.
        - record: mmc:reporter
          expr: |
            topk by (model) (1,
              mmc_drift_active{scope="overall"} * 0 + on (job, instance) group_left () mmc_audit_events_total
              or mmc_drift_active{scope="overall"} * 0
            )

        # A model is retired when its job is all up and no longer has it, or when nothing has had it for 30 days.
        - record: mmc:retired
          expr: |
            group by (model) (
              (present_over_time(mmc_model_info[31d]) and on (job) min by (job) (up) == 1)
                unless on (model) present_over_time(mmc_model_info[10m])
              or present_over_time(mmc_model_info[31d]) unless on (model) present_over_time(mmc_model_info[30d])
            )

        # What the reporter says, without the labels of its pod. While a model has no reporter, what was last said.
        # The reporter is looked for again, since a failed scrape may land between two rules.
        - record: mmc:current
          expr: |
            max by (metric, model, scope, point_of_care, group, component, finding, measure, model_version, problem, alert, severity, subject) (
              label_replace(
                {
                  __name__=~"mmc_(alert_open|plus.*|drift_.*|outlook_high|window_.*|recent_images|scope_calibrated|results?_.*|positive_.*|component_(drifted|has_value|contribution)|model_version_.*|sketch_rejection(s_high|.*_ratio)|images_unreadable_(high|.*ratio)|performance(_band_lower)?|source_.*rows|last_success_timestamp_seconds|utc_offset_seconds)",
                  measure=~"auroc|"
                },
                "metric", "$1", "__name__", "mmc_(.*)"
              )
              and on (model, job, instance) mmc:reporter
            )
            or (
              mmc:current
              unless on (model) (mmc_drift_active and on (model, job, instance) mmc:reporter)
              unless on (model) mmc:retired
            )

        # The same for what pages, but held across a week in which Prometheus is down too. A series ends on a 0,
        # so that a later outage cannot bring it back.
        - record: mmc:paging
          expr: |
            mmc:current{metric=~"drift_active|results_missing|results_stuck"} == 1
            or mmc:current{metric="alert_open", severity="critical"}
            or (
              last_over_time(mmc:paging[7d]) == 1
              unless on (model) mmc:current{metric="drift_active"}
              unless on (model) mmc:retired
            )
            or (last_over_time(mmc:paging[7d]) == 1) * 0

        # Times are the site's midnights, and templates print UTC. This much later it is that date's noon in UTC.
        # Without the offset, 13 hours give the right date from UTC-10 to UTC+13.
        - record: mmc:to_noon_seconds
          expr: |
            max by (model) (mmc:current{metric="utc_offset_seconds"}) + 12 * 3600
            or group by (model) (mmc:current{metric="drift_active"}) * 13 * 3600

        - alert: MMCDriftDetected
          expr: max without (metric) (mmc:paging{metric="drift_active", scope="overall"}) == 1
          labels: {severity: critical, service: mmc-exporter, topic: drift}
          annotations:
            summary: '{{ $labels.model }}: data drift across the whole site'
            description: &drift |-
              {{ $of := printf "model=%q, point_of_care=%q" $labels.model $labels.point_of_care -}}
              The images or answers of {{ $labels.model }}{{ with $labels.point_of_care }} at {{ . }}{{ end }} no longer look like those on which it was known to work, so its results may be less reliable.
              {{- range query (printf "mmc:current{metric='drift_start_timestamp_seconds', %s} + on (model) group_left () mmc:to_noon_seconds" $of) }}
              Since: {{ .Value | humanizeTimestamp | printf "%.10s" }}, when the score reached the threshold. The change itself began earlier.
              {{- end }}
              {{- range query (printf "mmc:current{metric='plus', %s}" $of) }}
              Drift score (MMC+): {{ printf "%.1f" .Value }}
              {{- range query (printf "mmc:current{metric='plus_lower_bound', %s}" $of) }} (between {{ printf "%.1f" .Value }}{{ end }}
              {{- range query (printf "mmc:current{metric='plus_upper_bound', %s}" $of) }} and {{ printf "%.1f" .Value }}){{ end }}
              {{- range query (printf "mmc:current{metric='window_end_timestamp_seconds', model=%q} - 86400 + on (model) group_left () mmc:to_noon_seconds" $labels.model) }} on {{ .Value | humanizeTimestamp | printf "%.10s" }}{{ end }}. Normal is near 0
              {{- range query (printf "mmc:current{metric='plus_threshold', model=%q}" $labels.model) }}, and the threshold is {{ .Value }}{{ end }}.
              {{- if query (printf "mmc:current{metric='plus', %s} < on (model) group_left () mmc:current{metric='plus_threshold'}" $of) }}
              The alert ends only when a score is well under the threshold, and rests on as much data as before.
              {{- end }}
              {{- else }}
              There is no score for the latest day. The alert stays until one shows that the drift is over.
              {{- end }}
              {{- with query (printf "sort_desc(topk(3, mmc:current{metric='component_contribution', %s} > 0))" $of) }}
              Changed most: {{ range $i, $c := . }}{{ if $i }}, {{ end }}{{ $c.Labels.component | reReplaceAll "^predictions$" "the model's answers" | reReplaceAll "^appearance$" "how the images look" | reReplaceAll "^rows$" "image height" | reReplaceAll "^columns$" "image width" | reReplaceAll "^point_of_care$" "the mix of points of care" }} (adds {{ printf "%.1f" $c.Value }}){{ end }}.
              {{- end }}
              {{- if not $labels.point_of_care }}{{ with query (printf "mmc:paging{metric='drift_active', scope='point_of_care', model=%q} == 1" $labels.model) }}
              Also drifting on their own: {{ range $i, $c := sortByLabel "point_of_care" . }}{{ if $i }}, {{ end }}{{ $c.Labels.point_of_care }}{{ end }}.
              {{- end }}{{ else if query (printf "mmc:current{metric='outlook_high', scope='overall', model=%q} == 1" $labels.model) }}
              The whole site is heading the same way.
              {{- end }}
            action: &explain Tell the model's clinical owner today. `mmc-exporter explain` says what changed, and where.
            dashboard: mmc-overview
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcdriftdetected'

        - alert: MMCPointOfCareDrift
          expr: max without (metric) (mmc:paging{metric="drift_active", scope="point_of_care"}) == 1
          labels: {severity: critical, service: mmc-exporter, topic: drift}
          annotations:
            summary: '{{ $labels.model }}: data drift at {{ $labels.point_of_care }}'
            description: *drift
            action: *explain
            dashboard: mmc-point-of-care
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcpointofcaredrift'

        # The yes-or-no metric cannot say where. It fires by itself so that a page survives while the rules are replaced.
        - alert: MMCResultsMissing
          expr: |
            max by (model, point_of_care) (
              mmc:paging{alert="MMCResultsMissing"} == 1
              or mmc:paging{metric="results_missing"} == 1 unless on (model) mmc:paging{alert="MMCResultsMissing"} == 1
            )
          labels: {severity: critical, service: mmc-exporter, topic: answers}
          annotations:
            summary: '{{ $labels.model }}: the model has stopped answering{{ with $labels.point_of_care }} at {{ . }}{{ end }}'
            description: >-
              Far more images than usual have no result from {{ $labels.model }}.
              {{- if $labels.point_of_care }} That is at {{ $labels.point_of_care }}, so start with the route of its studies.{{ else }}
              {{- range query (printf "mmc:current{metric='results_missing_ratio', model=%q} * 100" $labels.model) }}
              Over the last week it is {{ printf "%.0f" .Value }}%{{ end }}
              {{- range query (printf "mmc:current{metric='results_missing_reference_ratio', model=%q} * 100" $labels.model) }},
              and {{ printf "%.0f" .Value }}% is usual. The latest day may be much worse.{{ end }}{{ end }}
            action: Check that studies reach the model and that results come back. Warn the readers not to take a missing result for a normal finding.
            dashboard: mmc-overview
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcresultsmissing'

        - alert: MMCResultsStuck
          expr: |
            max by (model, point_of_care) (
              mmc:paging{alert="MMCResultsStuck"} == 1
              or mmc:paging{metric="results_stuck"} == 1 unless on (model) mmc:paging{alert="MMCResultsStuck"} == 1
            )
          labels: {severity: critical, service: mmc-exporter, topic: answers}
          annotations:
            summary: '{{ $labels.model }}: the model keeps giving the same answer{{ with $labels.point_of_care }} at {{ . }}{{ end }}'
            description: The latest results of {{ $labels.model }} include more identical ones than chance can explain. The model, or one of its servers, is stuck.
            action: Warn the readers not to rely on it, and call its vendor.
            dashboard: mmc-overview
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcresultsstuck'

        - alert: MMCPerformanceDropped
          expr: max without (metric, alert) (mmc:paging{alert="MMCPerformanceDropped"}) == 1
          labels: {severity: critical, service: mmc-exporter, topic: performance}
          annotations:
            summary: '{{ $labels.model }}: the model has become worse at {{ $labels.finding }}{{ with $labels.point_of_care }} at {{ . }}{{ end }}'
            description: >-
              {{ $of := printf "{model=%q, point_of_care=%q, finding=%q}" $labels.model $labels.point_of_care $labels.finding -}}
              Against the labels, {{ $labels.model }} is surely and materially worse.
              {{- range query (printf "max by (measure) (mmc_performance_dropped_value%s)" $of) }}
              Its {{ .Labels.measure }} is {{ printf "%.2f" .Value }}
              {{- range query (printf "max(mmc_performance_dropped_standard%s)" $of) }}, and should be {{ printf "%.2f" .Value }}{{ end }}.
              {{- range query (printf "max(mmc_performance_dropped_first_timestamp_seconds%s + on (model) group_left () mmc:to_noon_seconds)" $of) }}
              That is on the cases of {{ .Value | humanizeTimestamp | printf "%.10s" }}{{ end }}
              {{- range query (printf "max(mmc_performance_dropped_last_timestamp_seconds%s + on (model) group_left () mmc:to_noon_seconds)" $of) }}
              to {{ .Value | humanizeTimestamp | printf "%.10s" }}.{{ end }}{{ end }}
            action: Call the model's clinical owner now, and warn the readers not to rely on it for this finding.
            dashboard: mmc-performance
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcperformancedropped'

        - alert: MMCOutlookHigh
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCOutlookHigh"})
          labels: &warning {severity: warning, service: mmc-exporter}
          annotations:
            summary: '{{ $labels.model }}: drift is building at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ $of := printf "model=%q, point_of_care=%q" $labels.model $labels.point_of_care -}}
              Recent images are so unlike the reference that, if they keep coming, the drift score (MMC+) will pass its threshold.
              {{- range query (printf "mmc:current{metric='plus', %s}" $of) }} It is {{ printf "%.1f" .Value }} now.{{ end }}
              {{- range query (printf "mmc:current{metric='plus_outlook', %s}" $of) }} The last week alone points to {{ printf "%.1f" .Value }}.{{ end }}
              This warning ends after a week that points under the threshold.
            action: Find out what changed this week, before it pages. Start with `mmc-exporter explain`.
            dashboard: &by-scope '{{ if $labels.point_of_care }}mmc-point-of-care{{ else }}mmc-overview{{ end }}'
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcoutlookhigh'

        - alert: MMCComponentDrifted
          expr: max without (metric) (mmc:current{metric="component_drifted"}) == 1
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: {{ $labels.component }} changed at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ if eq $labels.group "predictions" }}The model's answers are
              {{- else if eq $labels.group "appearance" }}The look of the images is
              {{- else }}The field {{ $labels.component }} is{{ end }}
              clearly different from the period when the model was known to work.
              One change can matter even while the drift score stays low.
            action: Ask whether a device, a protocol or software changed. `mmc-exporter explain` shows the old and new values.
            dashboard: *by-scope
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmccomponentdrifted'

        - alert: MMCComponentHasNoValue
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCComponentHasNoValue"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: {{ $labels.component }} is missing at {{ or $labels.point_of_care "the whole site" }}'
            description: Too few recent images have a value for {{ $labels.component }}, so a change in it would go unseen.
            action: Run `mmc-exporter check`, and look at that column in the mirror.
            dashboard: *by-scope
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmccomponenthasnovalue'

        - alert: MMCModelVersionChanged
          expr: |
            max by (model, subject) (
              mmc:current{alert="MMCModelVersionChanged"}
              or mmc:current{metric="model_version_changed"} == 1 unless on (model) mmc:current{alert="MMCModelVersionChanged"}
            )
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: a new version of the model is answering'
            description: >-
              Some or all results now come from {{ with $labels.subject }}version {{ . }}{{ else }}a version{{ end }},
              which was not the one in use when the monitor was calibrated.
            action: Check that the update was approved. Once it is validated, recalibrate.
            dashboard: mmc-overview
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcmodelversionchanged'

        - alert: MMCSketchRejectionsHigh
          expr: max without (metric) (mmc:current{metric="sketch_rejections_high"}) == 1
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: many unusual images at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ $of := printf "model=%q, point_of_care=%q" $labels.model $labels.point_of_care -}}
              {{ range query (printf "mmc:current{metric='sketch_rejection_ratio', %s} * 100" $of) }}{{ printf "%.0f" .Value }}%{{ else }}An unknown share{{ end }}
              of the last week's images look like none from the period when the model was known to work;
              {{ range query (printf "mmc:current{metric='sketch_rejection_reference_ratio', %s} * 100" $of) }}{{ printf "%.0f" .Value }}%{{ else }}a small share{{ end }}
              is usual. They may be noisy, turned, inverted or of another body part.
            action: Have a radiographer open some of the rejected studies that `mmc-exporter export images` lists.
            dashboard: mmc-images
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcsketchrejectionshigh'

        - alert: MMCImagesUnreadable
          expr: max without (metric) (mmc:current{metric="images_unreadable_high"}) == 1
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: many image files cannot be read at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ $of := printf "model=%q, point_of_care=%q" $labels.model $labels.point_of_care -}}
              {{ range query (printf "mmc:current{metric='images_unreadable_ratio', %s} * 100" $of) }}{{ printf "%.0f" .Value }}%{{ else }}An unknown share{{ end }}
              of the last week's files are missing or cannot be decoded;
              {{ range query (printf "mmc:current{metric='images_unreadable_reference_ratio', %s} * 100" $of) }}{{ printf "%.0f" .Value }}%{{ else }}a small share{{ end }}
              is usual. The monitor cannot see how those images look.
            action: Check the image share. `mmc-exporter export images` lists the studies, each with its reason.
            dashboard: mmc-images
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcimagesunreadable'

        - alert: MMCPerformanceLow
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCPerformanceLow"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: less accurate on {{ $labels.finding | reReplaceAll "^(m[ai]cro)$" "all findings ($1)" }} at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ $of := printf "model=%q, point_of_care=%q, finding=%q" $labels.model $labels.point_of_care $labels.finding -}}
              Against the labels, its AUROC is
              {{ range query (printf "mmc:current{metric='performance', %s}" $of) }}{{ printf "%.3f" .Value }}{{ else }}not known for the latest day{{ end }}
              {{- range query (printf "max(mmc_performance_end_timestamp_seconds{%s} - 86400 + on (model) group_left () mmc:to_noon_seconds)" $of) }}
              on the cases up to {{ .Value | humanizeTimestamp | printf "%.10s" }}{{ end }},
              and it used to stay above
              {{ range query (printf "mmc:current{metric='performance_band_lower', %s}" $of) }}{{ printf "%.3f" .Value }}{{ else }}what it was when this alert opened{{ end }}.
              A perfect model scores 1, and guessing scores 0.5.
            action: Tell the model's clinical owner, and check that the labels are still made the same way.
            dashboard: mmc-performance
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcperformancelow'

        - alert: MMCPositiveRateChanged
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCPositiveRateChanged"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: the rate of {{ $labels.finding }} changed at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ $of := printf "model=%q, point_of_care=%q, finding=%q" $labels.model $labels.point_of_care $labels.finding -}}
              The model says yes far more or far less often than when it was known to work.
              {{- range query (printf "mmc:current{metric='positive_ratio', %s} * 100" $of) }}
              Lately it does for {{ printf "%.1f" .Value }}% of images.{{ end }}
              {{- range query (printf "mmc:current{metric='positive_reference_ratio', %s} * 100" $of) }}
              In the reference it did for {{ printf "%.1f" .Value }}%.{{ end }}
            action: Ask whether the model, its threshold or the patients changed. If nobody knows, have some cases reviewed.
            dashboard: mmc-performance
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcpositiveratechanged'

        - alert: MMCResultsSlow
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCResultsSlow"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: results are slow at {{ or $labels.point_of_care "the whole site" }}'
            description: >-
              {{ $of := printf "model=%q, point_of_care=%q" $labels.model $labels.point_of_care -}}
              Many results take far longer than usual, so urgent cases may not be flagged in time.
              {{- range query (printf "mmc:current{metric='result_time_median_seconds', %s}" $of) }}
              Lately half come within {{ humanizeDuration .Value }}{{ end }}
              {{- range query (printf "mmc:current{metric='result_time_p90_seconds', %s}" $of) }}, and nine in ten within {{ humanizeDuration .Value }}.{{ end }}
              {{- range query (printf "mmc:current{metric='result_time_reference_median_seconds', %s}" $of) }}
              Usually half come within {{ humanizeDuration .Value }}{{ end }}
              {{- range query (printf "mmc:current{metric='result_time_reference_p90_seconds', %s}" $of) }}, and nine in ten within {{ humanizeDuration .Value }}.{{ end }}
            action: Check the queue and the route between the PACS and the model. Tell the readers not to wait for it.
            dashboard: mmc-performance
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcresultsslow'

        - alert: MMCReferenceStalled
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCReferenceStalled"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: monitoring will not begin'
            description: >-
              The monitor is collecting its reference, and
              {{ if eq $labels.subject "no_images" }}no image has come for a week
              {{- else if eq $labels.subject "too_late" }}that period ends over a year later than it need
              {{- else }}too few images come to calibrate on it{{ end }}.
              Until that is mended, the model is not watched.
            action: Run `mmc-exporter explain`, which says what would work.
            dashboard: mmc-health
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcreferencestalled'

        - alert: MMCVolumeLow
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCVolumeLow"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: far fewer images than usual'
            description: >-
              A week brought under a fifth of the usual images.
              {{- range query (printf "mmc:current{metric='recent_images', scope='overall', model=%q}" $labels.model) }}
              The last one had {{ if lt .Value 11.0 }}ten or fewer{{ else }}{{ printf "%.0f" .Value }}{{ end }}.{{ end }}
              A fault may go unseen, and open alerts stay open.
            action: Compare the mirror's count of studies with the PACS's.
            dashboard: mmc-overview
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcvolumelow'

        - alert: MMCPointOfCareSilent
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCPointOfCareSilent"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: no images from {{ $labels.point_of_care }} for a week'
            description: The mirror has no image from {{ $labels.point_of_care }} in the last seven days that were scored.
            action: Ask whether it is closed or was renamed. If it is working, its studies are not reaching the mirror.
            dashboard: mmc-point-of-care
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcpointofcaresilent'

        - alert: MMCPointOfCareUncalibrated
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCPointOfCareUncalibrated"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: {{ $labels.point_of_care }} has no score of its own'
            description: >-
              {{ $labels.point_of_care }} is new, or had too few images when the monitor was calibrated.
              Its images count in the whole site's score, where a change in them alone may not show.
            action: Give it a reference with `mmc-exporter calibrate --point-of-care`, or silence this if it is too small.
            dashboard: mmc-point-of-care
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcpointofcareuncalibrated'

        - alert: MMCWindowUnscored
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCWindowUnscored"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: too few images to score {{ or $labels.point_of_care "the whole site" }}'
            description: Images still arrive, but too few for a drift score. Drift can neither be found nor cleared there.
            action: Compare the mirror's count of studies with the PACS's.
            dashboard: *by-scope
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcwindowunscored'

        - alert: MMCSourceRowsDropped
          expr: max by (model) (mmc:current{metric="alert_open", alert="MMCSourceRowsDropped"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: rows of the mirror are being left out'
            description: >-
              Rows without a usable image_id or acquired_at are not monitored.
              {{- range query (printf "sum(mmc:current{metric='source_problem_rows', problem=~'no_image_id|no_time', model=%q})" $labels.model) }}
              The last read had {{ printf "%.0f" .Value }}.{{ end }}
            action: Run `mmc-exporter check`, and mend the mirror's view.
            dashboard: mmc-health
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcsourcerowsdropped'

        - alert: MMCFindingUnwatched
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCFindingUnwatched"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: the model has a new finding, {{ $labels.finding }}'
            description: The model now answers for {{ $labels.finding }}, which it did not when the monitor was calibrated. Those answers are not watched.
            action: Check that the update was approved. Once it is validated, recalibrate.
            dashboard: mmc-overview
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcfindingunwatched'

        - alert: MMCDetectorFailed
          expr: max without (metric, alert) (mmc:current{metric="alert_open", alert="MMCDetectorFailed"})
          labels: *warning
          annotations:
            summary: '{{ $labels.model }}: the check {{ $labels.subject }} has failed'
            description: One of the monitor's detectors met an error, so what it watches is unknown. The others go on, and open alerts stay open.
            action: Read the cause in the exporter's log, and report it to the monitor's maintainers.
            dashboard: mmc-health
            runbook_url: '{{ $externalURL }}/user/mmc-runbooks.html#mmcdetectorfailed'
