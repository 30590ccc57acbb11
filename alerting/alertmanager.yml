# Nobody is told anything until you replace the hosts that end in .invalid. See docs/alerts.md.
templates:
  - templates/*.tmpl

route:
  receiver: mmc-ticket # warnings; or mmc-email
  group_by: [model]
  # Long enough for every rule to have seen a day's scores, so that inhibition applies to the first message.
  group_wait: 5m
  group_interval: 30m
  # Alertmanager forgets what it has sent after --data.retention, 120h by default, so this must be shorter.
  repeat_interval: 4d
  routes:
    - matchers: [alertname="Watchdog"]
      receiver: mmc-watchdog
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 5m
    - matchers: [severity="critical"]
      receiver: mmc-page # or mmc-pagerduty, or mmc-email
      # A model's drift is one incident wherever it shows first. An open one must not swallow another kind of page.
      group_by: [model, topic]
      group_wait: 2m
      group_interval: 5m
      repeat_interval: 24h

# No alert about the monitor inhibits one about a model: old scores that show drift still need a person.
inhibit_rules:
  - source_matchers: [alertname="MMCDriftDetected"]
    target_matchers: [alertname=~"MMCPointOfCareDrift|MMCOutlookHigh|MMCComponentDrifted"]
    equal: [model]
  - source_matchers: [alertname="MMCPointOfCareDrift"]
    target_matchers: [alertname=~"MMCOutlookHigh|MMCComponentDrifted"]
    equal: [model, point_of_care]
  # What is true of the whole site is not said again for each point of care.
  - source_matchers: [service="mmc-exporter", scope="overall"]
    target_matchers: [service="mmc-exporter", scope="point_of_care"]
    equal: [alertname, model, component, finding, subject]
  - source_matchers: [alertname=~"MMCResultsMissing|MMCResultsStuck"]
    target_matchers: [alertname=~"MMCComponentHasNoValue|MMCComponentDrifted", group="predictions"]
    equal: [model]
  # A page says more than the label-free warning with the same cause. One room's page hides nothing elsewhere.
  - source_matchers: [alertname=~"MMCResultsMissing|MMCResultsStuck", point_of_care=""]
    target_matchers: [alertname=~"MMCPositiveRateChanged|MMCResultsSlow"]
    equal: [model]
  - source_matchers: [alertname=~"MMCResultsMissing|MMCResultsStuck"]
    target_matchers: [alertname=~"MMCPositiveRateChanged|MMCResultsSlow"]
    equal: [model, point_of_care]
  - source_matchers: [alertname="MMCPerformanceDropped", point_of_care=""]
    target_matchers: [alertname="MMCPositiveRateChanged"]
    equal: [model, finding]
  - source_matchers: [alertname="MMCPerformanceDropped"]
    target_matchers: [alertname="MMCPositiveRateChanged"]
    equal: [model, finding, point_of_care]
  - source_matchers: [alertname=~"MMCMonitorBlind|MMCNoScores|MMCSourceDown|MMCPassesFailing"]
    target_matchers: [alertname="MMCScoresStale"]
    equal: [model]
  - source_matchers: [alertname="MMCSourceDown"]
    target_matchers: [alertname="MMCPassesFailing"]
    equal: [model]
  - source_matchers: [alertname="MMCStoreDown"]
    target_matchers: [alertname="MMCPassesFailing"]
  - source_matchers: [alertname="MMCExporterGone"]
    target_matchers: [alertname=~"MMCExporterDown|MMCMonitorBlind|MMCScoresStale"]

receivers:
  - name: mmc-page
    webhook_configs:
      - url: https://webhook.invalid/page
        http_config: &token
          authorization: {credentials_file: /run/secrets/webhook_token}

  - name: mmc-ticket
    webhook_configs:
      - url: https://webhook.invalid/ticket
        http_config: *token

  # A service that raises the alarm when these messages stop.
  - name: mmc-watchdog
    webhook_configs:
      - url: https://watchdog.invalid/watchdog
        send_resolved: false

  - name: mmc-email
    email_configs:
      - to: imaging-it@hospital.invalid
        from: mmc-exporter@hospital.invalid
        smarthost: smtp.hospital.invalid:587
        auth_username: mmc-exporter
        auth_password_file: /run/secrets/smtp_password
        send_resolved: true
        headers:
          Subject: '{{ template "mmc.title" . }}'
        text: '{{ template "mmc.text" . }}'
        html: '{{ template "mmc.html" . }}'

  - name: mmc-pagerduty
    pagerduty_configs:
      - routing_key_file: /run/secrets/pagerduty_key
        description: '{{ template "mmc.title" . }}'
        severity: '{{ or .CommonLabels.severity "critical" }}'
        component: '{{ .CommonLabels.model }}'
        class: '{{ .CommonLabels.topic }}'
        client: mmc-exporter
        details:
          firing: '{{ template "mmc.list" .Alerts.Firing }}'
          resolved: '{{ template "mmc.ended" .Alerts.Resolved }}'
        links:
          - text: Runbook
            href: '{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.runbook_url }}'
          - text: Dashboard
            href: '{{ template "mmc.dashboard_url" (index (or .Alerts.Firing .Alerts) 0) }}'
