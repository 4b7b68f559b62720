# Example alerts. The times suit the default schedules, and a timer that runs at least every 15 minutes.
groups:
  - name: sessionwarden
    rules:
      - alert: SessionwardenDown
        expr: up{job="sessionwarden"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The daemon does not answer scrapes.

      # A text file outlives the timer that wrote it.
      - alert: SessionwardenSilent
        expr: time() - sessionwarden_collected_timestamp_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: The worker has reported nothing for 30 minutes.

      - alert: SessionwardenNotReady
        expr: sessionwarden_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs cannot start. The worker's log says why.

      - alert: SessionwardenJobFailing
        expr: >
          increase(sessionwarden_job_failures_total[2h]) > 1
          and time() - sessionwarden_job_last_success_timestamp_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} keeps failing. Run sessionwarden status."

      # The rarest job runs hourly. This also catches work that waits for ever without failing.
      - alert: SessionwardenJobOverdue
        expr: >
          time() - sessionwarden_job_last_success_timestamp_seconds > 3 * 3600
          and sessionwarden_job_enabled == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has not finished its work for hours. Run sessionwarden status."

      - alert: SessionwardenGatewayUnreachable
        expr: sessionwarden_gateway_reachable == 0 and sessionwarden_gateway_running == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gateway runs, but the worker cannot log in to it.

      # Every state is 0 while no gateway is reached, and where the worker's config turns live work off.
      - alert: SessionwardenPluginNotReady
        expr: sessionwarden_plugin{state!="ready"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The gateway plugin is {{ $labels.state }}, so resets and archiving are left to the gateway.
            Run sessionwarden status.

      - alert: SessionwardenSpoolBacklog
        expr: sessionwarden_spool_oldest_age_seconds > 1200
        labels: {severity: warning}
        annotations:
          summary: A message has waited in the spool for 20 minutes.

      - alert: SessionwardenMessagesSetAside
        expr: sessionwarden_spool_set_aside_files > 0
        labels: {severity: info}
        annotations:
          summary: Messages were set aside. Run sessionwarden spool list.

      - alert: SessionwardenStoreUnreadable
        expr: sessionwarden_stores_unreadable > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A session store cannot be read. Run sessionwarden status.

      # These two mean that someone gets no answer.
      - alert: SessionwardenSessionsUnanswered
        expr: sessionwarden_health_findings{check=~"failing|stuck"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sessions are {{ $labels.check }}: {{ $value }}. Run sessionwarden health."

      - alert: SessionwardenSessionsBurning
        expr: sessionwarden_health_findings{check="burning"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Sessions burn tokens: {{ $value }}. Run sessionwarden health."

      - alert: SessionwardenSessionsUnhealthy
        expr: sessionwarden_health_findings{check!~"failing|stuck|burning"} > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "Sessions are {{ $labels.check }}: {{ $value }}. Run sessionwarden health."
