# promtool test rules alerts.test.yaml
# Each alert is checked once while it must be quiet, and once while it must fire.
rule_files: [alerts.yaml]
tests:
  - name: a restart is no outage
    interval: 1m
    input_series:
      - {series: 'up{job="sessionwarden"}', values: "1 0 0 1 0x10"}
    alert_rule_test:
      - {alertname: SessionwardenDown, eval_time: 2m}
      - alertname: SessionwardenDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: sessionwarden}
            exp_annotations: {summary: "The daemon does not answer scrapes."}

  - name: the timer stops
    interval: 1m
    input_series:
      - {series: 'sessionwarden_collected_timestamp_seconds', values: "0+60x10 600x60"}
    alert_rule_test:
      - {alertname: SessionwardenSilent, eval_time: 35m}
      - alertname: SessionwardenSilent
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The worker has reported nothing for 30 minutes."}

  - name: a config stays broken
    interval: 1m
    input_series:
      - {series: 'sessionwarden_ready', values: "1 0x20"}
    alert_rule_test:
      - {alertname: SessionwardenNotReady, eval_time: 5m}
      - alertname: SessionwardenNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Jobs cannot start. The worker's log says why."}

  - name: one job keeps failing and another recovers
    interval: 1m
    input_series:
      - {series: 'sessionwarden_job_failures_total{job_name="retention"}', values: "0+1x60"}
      - {series: 'sessionwarden_job_last_success_timestamp_seconds{job_name="retention"}', values: "0x60"}
      - {series: 'sessionwarden_job_failures_total{job_name="idle-sweep"}', values: "0+1x5 5x55"}
      - {series: 'sessionwarden_job_last_success_timestamp_seconds{job_name="idle-sweep"}', values: "0+60x60"}
    alert_rule_test:
      - {alertname: SessionwardenJobFailing, eval_time: 20m}
      - alertname: SessionwardenJobFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: retention}
            exp_annotations: {summary: "retention keeps failing. Run sessionwarden status."}

  - name: a disabled job is never overdue
    interval: 1m
    input_series:
      - {series: 'sessionwarden_job_last_success_timestamp_seconds{job_name="retention"}', values: "0x300"}
      - {series: 'sessionwarden_job_enabled{job_name="retention"}', values: "1x300"}
      - {series: 'sessionwarden_job_last_success_timestamp_seconds{job_name="reclaim"}', values: "0x300"}
      - {series: 'sessionwarden_job_enabled{job_name="reclaim"}', values: "0x300"}
    alert_rule_test:
      - {alertname: SessionwardenJobOverdue, eval_time: 2h}
      - alertname: SessionwardenJobOverdue
        eval_time: 5h
        exp_alerts:
          - exp_labels: {severity: warning, job_name: retention}
            exp_annotations: {summary: "retention has not finished its work for hours. Run sessionwarden status."}

  - name: a stopped gateway is not an unreachable one
    interval: 1m
    input_series:
      - {series: 'sessionwarden_gateway_running', values: "0x20 1x20"}
      - {series: 'sessionwarden_gateway_reachable', values: "0x41"}
    alert_rule_test:
      - {alertname: SessionwardenGatewayUnreachable, eval_time: 20m}
      - alertname: SessionwardenGatewayUnreachable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The gateway runs, but the worker cannot log in to it."}

  - name: the plugin is ready, the gateway stops, and it comes back with an outdated one
    interval: 1m
    input_series:
      - {series: 'sessionwarden_plugin{state="ready"}', values: "1x19 0x50"}
      - {series: 'sessionwarden_plugin{state="missing"}', values: "0x70"}
      - {series: 'sessionwarden_plugin{state="outdated"}', values: "0x39 1x30"}
      - {series: 'sessionwarden_plugin{state="unproven"}', values: "0x70"}
    alert_rule_test:
      - {alertname: SessionwardenPluginNotReady, eval_time: 19m}
      - {alertname: SessionwardenPluginNotReady, eval_time: 39m}
      - {alertname: SessionwardenPluginNotReady, eval_time: 50m}
      - alertname: SessionwardenPluginNotReady
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, state: outdated}
            exp_annotations:
              summary: >-
                The gateway plugin is outdated, so resets and archiving are left to the gateway.
                Run sessionwarden status.

  - name: a message waits
    interval: 1m
    input_series:
      - {series: 'sessionwarden_spool_oldest_age_seconds', values: "0+60x30"}
    alert_rule_test:
      - {alertname: SessionwardenSpoolBacklog, eval_time: 15m}
      - alertname: SessionwardenSpoolBacklog
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A message has waited in the spool for 20 minutes."}

  - name: a message is set aside
    interval: 1m
    input_series:
      - {series: 'sessionwarden_spool_set_aside_files', values: "0 0 1"}
    alert_rule_test:
      - {alertname: SessionwardenMessagesSetAside, eval_time: 1m}
      - alertname: SessionwardenMessagesSetAside
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Messages were set aside. Run sessionwarden spool list."}

  - name: a store stays unreadable
    interval: 1m
    input_series:
      - {series: 'sessionwarden_stores_unreadable', values: "0 1x20"}
    alert_rule_test:
      - {alertname: SessionwardenStoreUnreadable, eval_time: 5m}
      - alertname: SessionwardenStoreUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A session store cannot be read. Run sessionwarden status."}

  - name: sessions go bad
    interval: 1m
    input_series:
      - {series: 'sessionwarden_health_findings{check="failing"}', values: "0 2x400"}
      - {series: 'sessionwarden_health_findings{check="stuck"}', values: "0x400"}
      - {series: 'sessionwarden_health_findings{check="burning"}', values: "0 1x400"}
      - {series: 'sessionwarden_health_findings{check="oversized"}', values: "0 1x400"}
    alert_rule_test:
      - {alertname: SessionwardenSessionsBurning, eval_time: 0m}
      - alertname: SessionwardenSessionsBurning
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, check: burning}
            exp_annotations: {summary: "Sessions burn tokens: 1. Run sessionwarden health."}
      - {alertname: SessionwardenSessionsUnanswered, eval_time: 10m}
      - alertname: SessionwardenSessionsUnanswered
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, check: failing}
            exp_annotations: {summary: "Sessions are failing: 2. Run sessionwarden health."}
      - {alertname: SessionwardenSessionsUnhealthy, eval_time: 5h}
      - alertname: SessionwardenSessionsUnhealthy
        eval_time: 370m
        exp_alerts:
          - exp_labels: {severity: info, check: oversized}
            exp_annotations: {summary: "Sessions are oversized: 1. Run sessionwarden health."}
