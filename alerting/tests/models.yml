# Each alert about a model, silent and then firing.
rule_files: [../rules/models.yml, ../rules/health.yml]
group_eval_order: [mmc-models, mmc-health]
evaluation_interval: 1m

tests:
  - name: Drift at a site in Pago Pago gives its own dates, and the three largest components
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x9 1}
      - {series: 'mmc_plus{model="cxr",scope="overall"}', values: 12.34x10}
      - {series: 'mmc_plus_lower_bound{model="cxr",scope="overall"}', values: 11x10}
      - {series: 'mmc_plus_upper_bound{model="cxr",scope="overall"}', values: 13.5x10}
      - {series: 'mmc_plus_threshold{model="cxr"}', values: 10x10}
      - {series: 'mmc_drift_start_timestamp_seconds{model="cxr",scope="overall"}', values: 1585220400x10}
      - {series: 'mmc_utc_offset_seconds{model="cxr"}', values: -39600x10}
      - {series: 'mmc_window_end_timestamp_seconds{model="cxr"}', values: 1585479600x10}
      - {series: 'mmc_component_contribution{model="cxr",scope="overall",group="metadata",component="kvp"}', values: 0.2x10}
      - {series: 'mmc_component_contribution{model="cxr",scope="overall",group="metadata",component="view_position"}', values: 6x10}
      - {series: 'mmc_component_contribution{model="cxr",scope="overall",group="predictions",component="predictions"}', values: 2x10}
      - {series: 'mmc_component_contribution{model="cxr",scope="overall",group="appearance",component="appearance"}', values: 4x10}
      - {series: 'mmc_drift_active{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 1x10}
    alert_rule_test:
      - {alertname: MMCDriftDetected, eval_time: 9m, exp_alerts: []}
      - alertname: MMCDriftDetected
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, severity: critical, service: mmc-exporter, topic: drift}
            exp_annotations:
              summary: 'cxr: data drift across the whole site'
              description: |-
                The images or answers of cxr no longer look like those on which it was known to work, so its results may be less reliable.
                Since: 2020-03-26, when the score reached the threshold. The change itself began earlier.
                Drift score (MMC+): 12.3 (between 11.0 and 13.5) on 2020-03-28. Normal is near 0, and the threshold is 10.
                Changed most: view_position (adds 6.0), how the images look (adds 4.0), the model's answers (adds 2.0).
                Also drifting on their own: ICU.
              action: Tell the model's clinical owner today. `mmc-exporter explain` says what changed, and where.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcdriftdetected

  - name: Drift at a point of care in Auckland gives its own dates and score
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_drift_active{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 0x9 1}
      - {series: 'mmc_plus{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 12.34x10}
      - {series: 'mmc_plus_lower_bound{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 11x10}
      - {series: 'mmc_plus_upper_bound{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 13.5x10}
      - {series: 'mmc_plus_threshold{model="cxr"}', values: 10x10}
      - {series: 'mmc_drift_start_timestamp_seconds{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 1585134000x10}
      - {series: 'mmc_window_end_timestamp_seconds{model="cxr"}', values: 1585393200x10}
      - {series: 'mmc_plus{model="cxr",scope="overall"}', values: 3x10}
      - {series: 'mmc_outlook_high{model="cxr",scope="overall"}', values: 1x10}
    alert_rule_test:
      - {alertname: MMCPointOfCareDrift, eval_time: 9m, exp_alerts: []}
      - alertname: MMCPointOfCareDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, severity: critical, service: mmc-exporter, topic: drift}
            exp_annotations:
              summary: 'cxr: data drift at ICU'
              description: |-
                The images or answers of cxr at ICU no longer look like those on which it was known to work, so its results may be less reliable.
                Since: 2020-03-26, when the score reached the threshold. The change itself began earlier.
                Drift score (MMC+): 12.3 (between 11.0 and 13.5) on 2020-03-28. Normal is near 0, and the threshold is 10.
                The whole site is heading the same way.
              action: Tell the model's clinical owner today. `mmc-exporter explain` says what changed, and where.
              dashboard: mmc-point-of-care
              runbook_url: /user/mmc-runbooks.html#mmcpointofcaredrift

  - name: Results go missing
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_results_missing{model="cxr"}', values: 0x9 1}
      - {series: 'mmc_results_missing_ratio{model="cxr"}', values: 0.4x10}
      - {series: 'mmc_results_missing_reference_ratio{model="cxr"}', values: 0.02x10}
    alert_rule_test:
      - {alertname: MMCResultsMissing, eval_time: 9m, exp_alerts: []}
      - alertname: MMCResultsMissing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, severity: critical, service: mmc-exporter, topic: answers}
            exp_annotations:
              summary: 'cxr: the model has stopped answering'
              description: Far more images than usual have no result from cxr. Over the last week it is 40%, and 2% is usual. The latest day may be much worse.
              action: Check that studies reach the model and that results come back. Warn the readers not to take a missing result for a normal finding.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcresultsmissing

  - name: Results go missing in one point of care, which is one page
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_results_missing{model="cxr"}', values: 0x9 1}
      - {series: 'mmc_results_missing_ratio{model="cxr"}', values: 0.1x10}
      - {series: 'mmc_alert_open{model="cxr",scope="point_of_care",point_of_care="ICU",alert="MMCResultsMissing",severity="critical"}', values: _x10 1}
    alert_rule_test:
      - alertname: MMCResultsMissing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, point_of_care: ICU, severity: critical, service: mmc-exporter, topic: answers}
            exp_annotations:
              summary: 'cxr: the model has stopped answering at ICU'
              description: Far more images than usual have no result from cxr. That is at ICU, so start with the route of its studies.
              action: Check that studies reach the model and that results come back. Warn the readers not to take a missing result for a normal finding.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcresultsmissing

  - name: The reference will never be complete
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",alert="MMCReferenceStalled",severity="warning",subject="no_images"}', values: _x10 1}
    alert_rule_test:
      - {alertname: MMCReferenceStalled, eval_time: 9m, exp_alerts: []}
      - alertname: MMCReferenceStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, subject: no_images, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: monitoring will not begin'
              description: The monitor is collecting its reference, and no image has come for a week. Until that is mended, the model is not watched.
              action: Run `mmc-exporter explain`, which says what would work.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcreferencestalled

  - name: Volume falls
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_recent_images{model="cxr",scope="overall"}', values: 42x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",alert="MMCVolumeLow",severity="warning"}', values: _x10 1}
    alert_rule_test:
      - {alertname: MMCVolumeLow, eval_time: 9m, exp_alerts: []}
      - alertname: MMCVolumeLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: far fewer images than usual'
              description: A week brought under a fifth of the usual images. The last one had 42. A fault may go unseen, and open alerts stay open.
              action: Compare the mirror's count of studies with the PACS's.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcvolumelow

  - name: Results stick
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_results_stuck{model="cxr"}', values: 0x9 1}
    alert_rule_test:
      - {alertname: MMCResultsStuck, eval_time: 9m, exp_alerts: []}
      - alertname: MMCResultsStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, severity: critical, service: mmc-exporter, topic: answers}
            exp_annotations:
              summary: 'cxr: the model keeps giving the same answer'
              description: The latest results of cxr include more identical ones than chance can explain. The model, or one of its servers, is stuck.
              action: Warn the readers not to rely on it, and call its vendor.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcresultsstuck

  - name: The outlook is high
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",alert="MMCOutlookHigh",severity="warning"}', values: '_x10 1'}
      - {series: 'mmc_plus_outlook{model="cxr",scope="overall"}', values: 21x10}
      - {series: 'mmc_plus{model="cxr",scope="overall"}', values: 4x10}
    alert_rule_test:
      - {alertname: MMCOutlookHigh, eval_time: 9m, exp_alerts: []}
      - alertname: MMCOutlookHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: drift is building at the whole site'
              description: >-
                Recent images are so unlike the reference that, if they keep coming, the drift score (MMC+) will pass its threshold.
                It is 4.0 now. The last week alone points to 21.0. This warning ends after a week that points under the threshold.
              action: Find out what changed this week, before it pages. Start with `mmc-exporter explain`.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcoutlookhigh

  - name: A component drifts
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_component_drifted{model="cxr",scope="point_of_care",point_of_care="ICU",group="metadata",component="kvp"}', values: 0x9 1}
    alert_rule_test:
      - {alertname: MMCComponentDrifted, eval_time: 9m, exp_alerts: []}
      - alertname: MMCComponentDrifted
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, group: metadata, component: kvp, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: kvp changed at ICU'
              description: The field kvp is clearly different from the period when the model was known to work. One change can matter even while the drift score stays low.
              action: Ask whether a device, a protocol or software changed. `mmc-exporter explain` shows the old and new values.
              dashboard: mmc-point-of-care
              runbook_url: /user/mmc-runbooks.html#mmccomponentdrifted

  - name: A component loses its value
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",group="metadata",component="kvp",alert="MMCComponentHasNoValue",severity="warning"}', values: '_x10 1'}
    alert_rule_test:
      - {alertname: MMCComponentHasNoValue, eval_time: 9m, exp_alerts: []}
      - alertname: MMCComponentHasNoValue
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, group: metadata, component: kvp, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: kvp is missing at the whole site'
              description: Too few recent images have a value for kvp, so a change in it would go unseen.
              action: Run `mmc-exporter check`, and look at that column in the mirror.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmccomponenthasnovalue

  - name: The version changes
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_model_version_changed{model="cxr"}', values: 0x9 1}
      - {series: 'mmc_model_version_info{model="cxr",model_version="1.0"}', values: 1x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",alert="MMCModelVersionChanged",severity="warning",subject="2.0"}', values: _x10 1}
    alert_rule_test:
      - {alertname: MMCModelVersionChanged, eval_time: 9m, exp_alerts: []}
      - alertname: MMCModelVersionChanged
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, subject: '2.0', severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: a new version of the model is answering'
              description: Some or all results now come from version 2.0, which was not the one in use when the monitor was calibrated.
              action: Check that the update was approved. Once it is validated, recalibrate.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcmodelversionchanged

  - name: A finding is flagged far less often in one room
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="point_of_care",point_of_care="ICU",alert="MMCPositiveRateChanged",severity="warning",finding="edema"}', values: _x10 1}
      - {series: 'mmc_positive_ratio{model="cxr",scope="point_of_care",point_of_care="ICU",finding="edema"}', values: 0.104x10}
      - {series: 'mmc_positive_ratio{model="cxr",scope="overall",finding="edema"}', values: 0.2x10}
      - {series: 'mmc_positive_reference_ratio{model="cxr",scope="point_of_care",point_of_care="ICU",finding="edema"}', values: 0.31x10}
    alert_rule_test:
      - {alertname: MMCPositiveRateChanged, eval_time: 9m, exp_alerts: []}
      - alertname: MMCPositiveRateChanged
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, finding: edema, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: the rate of edema changed at ICU'
              description: The model says yes far more or far less often than when it was known to work. Lately it does for 10.4% of images. In the reference it did for 31.0%.
              action: Ask whether the model, its threshold or the patients changed. If nobody knows, have some cases reviewed.
              dashboard: mmc-performance
              runbook_url: /user/mmc-runbooks.html#mmcpositiveratechanged

  - name: Results take hours in place of minutes
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",alert="MMCResultsSlow",severity="warning"}', values: _x10 1}
      - {series: 'mmc_result_time_median_seconds{model="cxr",scope="overall"}', values: 10800x10}
      - {series: 'mmc_result_time_p90_seconds{model="cxr",scope="overall"}', values: 12600x10}
      - {series: 'mmc_result_time_reference_median_seconds{model="cxr",scope="overall"}', values: 240x10}
      - {series: 'mmc_result_time_reference_p90_seconds{model="cxr",scope="overall"}', values: 390x10}
    alert_rule_test:
      - {alertname: MMCResultsSlow, eval_time: 9m, exp_alerts: []}
      - alertname: MMCResultsSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: results are slow at the whole site'
              description: >-
                Many results take far longer than usual, so urgent cases may not be flagged in time.
                Lately half come within 3h 0m 0s, and nine in ten within 3h 30m 0s.
                Usually half come within 4m 0s, and nine in ten within 6m 30s.
              action: Check the queue and the route between the PACS and the model. Tell the readers not to wait for it.
              dashboard: mmc-performance
              runbook_url: /user/mmc-runbooks.html#mmcresultsslow

  - name: Rejections rise
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_sketch_rejections_high{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 0x9 1}
      - {series: 'mmc_sketch_rejection_ratio{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 0.3x10}
      - {series: 'mmc_sketch_rejection_reference_ratio{model="cxr",scope="point_of_care",point_of_care="ICU"}', values: 0.02x10}
    alert_rule_test:
      - {alertname: MMCSketchRejectionsHigh, eval_time: 9m, exp_alerts: []}
      - alertname: MMCSketchRejectionsHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: many unusual images at ICU'
              description: 30% of the last week's images look like none from the period when the model was known to work; 2% is usual. They may be noisy, turned, inverted or of another body part.
              action: Have a radiographer open some of the rejected studies that `mmc-exporter export images` lists.
              dashboard: mmc-images
              runbook_url: /user/mmc-runbooks.html#mmcsketchrejectionshigh

  - name: Files become unreadable
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_images_unreadable_high{model="cxr",scope="overall"}', values: 0x9 1}
      - {series: 'mmc_images_unreadable_ratio{model="cxr",scope="overall"}', values: 0.5x10}
      - {series: 'mmc_images_unreadable_reference_ratio{model="cxr",scope="overall"}', values: 0x10}
    alert_rule_test:
      - {alertname: MMCImagesUnreadable, eval_time: 9m, exp_alerts: []}
      - alertname: MMCImagesUnreadable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: many image files cannot be read at the whole site'
              description: 50% of the last week's files are missing or cannot be decoded; 0% is usual. The monitor cannot see how those images look.
              action: Check the image share. `mmc-exporter export images` lists the studies, each with its reason.
              dashboard: mmc-images
              runbook_url: /user/mmc-runbooks.html#mmcimagesunreadable

  - name: Sensitivity falls
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="ct",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="ct",scope="overall",finding="ich",alert="MMCPerformanceDropped",severity="critical"}', values: '_x10 1'}
      - {series: 'mmc_performance_dropped_value{model="ct",scope="overall",finding="ich",measure="sensitivity"}', values: '_x10 0.55'}
      - {series: 'mmc_performance_dropped_standard{model="ct",scope="overall",finding="ich",measure="sensitivity"}', values: '_x10 0.93'}
      - {series: 'mmc_performance_dropped_first_timestamp_seconds{model="ct",scope="overall",finding="ich",measure="sensitivity"}', values: '_x10 1709269200'}
      - {series: 'mmc_performance_dropped_last_timestamp_seconds{model="ct",scope="overall",finding="ich",measure="sensitivity"}', values: '_x10 1709960400'}
    alert_rule_test:
      - {alertname: MMCPerformanceDropped, eval_time: 9m, exp_alerts: []}
      - alertname: MMCPerformanceDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: ct, scope: overall, finding: ich, severity: critical, service: mmc-exporter, topic: performance}
            exp_annotations:
              summary: 'ct: the model has become worse at ich'
              description: Against the labels, ct is surely and materially worse. Its sensitivity is 0.55, and should be 0.93. That is on the cases of 2024-03-01 to 2024-03-09.
              action: Call the model's clinical owner now, and warn the readers not to rely on it for this finding.
              dashboard: mmc-performance
              runbook_url: /user/mmc-runbooks.html#mmcperformancedropped

  - name: AUROC falls under its band
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",finding="macro",alert="MMCPerformanceLow",severity="warning"}', values: '_x10 1'}
      - {series: 'mmc_performance{model="cxr",scope="overall",finding="macro",measure="auroc"}', values: 0.71x10}
      - {series: 'mmc_performance{model="cxr",scope="overall",finding="macro",measure="sensitivity"}', values: 0.5x10}
      - {series: 'mmc_performance_band_lower{model="cxr",scope="overall",finding="macro",measure="auroc"}', values: 0.8x10}
      - {series: 'mmc_performance_end_timestamp_seconds{model="cxr",scope="overall",finding="macro"}', values: 1711843200x10}
    alert_rule_test:
      - {alertname: MMCPerformanceLow, eval_time: 9m, exp_alerts: []}
      - alertname: MMCPerformanceLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, finding: macro, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: less accurate on all findings (macro) at the whole site'
              description: Against the labels, its AUROC is 0.710 on the cases up to 2024-03-30, and it used to stay above 0.800. A perfect model scores 1, and guessing scores 0.5.
              action: Tell the model's clinical owner, and check that the labels are still made the same way.
              dashboard: mmc-performance
              runbook_url: /user/mmc-runbooks.html#mmcperformancelow

  - name: A calibrated point of care falls silent
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="point_of_care",point_of_care="ICU",alert="MMCPointOfCareSilent",severity="warning"}', values: '_x10 1'}
    alert_rule_test:
      - {alertname: MMCPointOfCareSilent, eval_time: 9m, exp_alerts: []}
      - alertname: MMCPointOfCareSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: no images from ICU for a week'
              description: The mirror has no image from ICU in the last seven days that were scored.
              action: Ask whether it is closed or was renamed. If it is working, its studies are not reaching the mirror.
              dashboard: mmc-point-of-care
              runbook_url: /user/mmc-runbooks.html#mmcpointofcaresilent

  - name: A point of care opens after the reference
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="point_of_care",point_of_care="ICU",alert="MMCPointOfCareUncalibrated",severity="warning"}', values: '_x10 1'}
    alert_rule_test:
      - {alertname: MMCPointOfCareUncalibrated, eval_time: 9m, exp_alerts: []}
      - alertname: MMCPointOfCareUncalibrated
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: ICU has no score of its own'
              description: ICU is new, or had too few images when the monitor was calibrated. Its images count in the whole site's score, where a change in them alone may not show.
              action: Give it a reference with `mmc-exporter calibrate --point-of-care`, or silence this if it is too small.
              dashboard: mmc-point-of-care
              runbook_url: /user/mmc-runbooks.html#mmcpointofcareuncalibrated

  - name: A window grows too thin
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="point_of_care",point_of_care="ICU",alert="MMCWindowUnscored",severity="warning"}', values: '_x10 1'}
    alert_rule_test:
      - {alertname: MMCWindowUnscored, eval_time: 9m, exp_alerts: []}
      - alertname: MMCWindowUnscored
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: point_of_care, point_of_care: ICU, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: too few images to score ICU'
              description: Images still arrive, but too few for a drift score. Drift can neither be found nor cleared there.
              action: Compare the mirror's count of studies with the PACS's.
              dashboard: mmc-point-of-care
              runbook_url: /user/mmc-runbooks.html#mmcwindowunscored

  - name: Rows are left out, and duplicates do not count
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",alert="MMCSourceRowsDropped",severity="warning"}', values: '_x10 1'}
      - {series: 'mmc_source_problem_rows{model="cxr",problem="no_time"}', values: 25x10}
      - {series: 'mmc_source_problem_rows{model="cxr",problem="no_image_id"}', values: 5x10}
      - {series: 'mmc_source_problem_rows{model="cxr",problem="duplicate_image_id"}', values: 500x10}
    alert_rule_test:
      - {alertname: MMCSourceRowsDropped, eval_time: 9m, exp_alerts: []}
      - alertname: MMCSourceRowsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: rows of the mirror are being left out'
              description: Rows without a usable image_id or acquired_at are not monitored. The last read had 30.
              action: Run `mmc-exporter check`, and mend the mirror's view.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcsourcerowsdropped

  - name: The model starts to answer a new finding
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",finding="mass",alert="MMCFindingUnwatched",severity="warning"}', values: '_x10 1'}
    alert_rule_test:
      - {alertname: MMCFindingUnwatched, eval_time: 9m, exp_alerts: []}
      - alertname: MMCFindingUnwatched
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, finding: mass, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: the model has a new finding, mass'
              description: The model now answers for mass, which it did not when the monitor was calibrated. Those answers are not watched.
              action: Check that the update was approved. Once it is validated, recalibrate.
              dashboard: mmc-overview
              runbook_url: /user/mmc-runbooks.html#mmcfindingunwatched

  - name: A detector fails
    interval: 1m
    input_series:
      - {series: 'mmc_drift_active{model="cxr",scope="overall"}', values: 0x10}
      - {series: 'mmc_alert_open{model="cxr",scope="overall",subject="gate",alert="MMCDetectorFailed",severity="warning"}', values: '_x10 1'}
    alert_rule_test:
      - {alertname: MMCDetectorFailed, eval_time: 9m, exp_alerts: []}
      - alertname: MMCDetectorFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {model: cxr, scope: overall, subject: gate, severity: warning, service: mmc-exporter}
            exp_annotations:
              summary: 'cxr: the check gate has failed'
              description: One of the monitor's detectors met an error, so what it watches is unknown. The others go on, and open alerts stay open.
              action: Read the cause in the exporter's log, and report it to the monitor's maintainers.
              dashboard: mmc-health
              runbook_url: /user/mmc-runbooks.html#mmcdetectorfailed
