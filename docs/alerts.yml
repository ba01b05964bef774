# Alert rules for one app. With several, add a label that tells them apart to each selector.
groups:
  - name: tenuto
    rules:
      - alert: TenutoHasNoWorkers
        expr: absent(tenuto_server_readable)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker reports metrics."}
      - alert: TenutoCannotReachTemporal
        expr: max(tenuto_server_readable) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker gets an answer from Temporal."}
      - alert: TenutoQueueHasNoWorker
        expr: max by (queue) (tenuto_queue_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker serves the queue {{ $labels.queue }}."}
      - alert: TenutoQueueIsLate
        expr: max by (queue) (tenuto_queue_oldest_age_seconds) > 300
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Work on {{ $labels.queue }} waits for over five minutes."}
      - alert: TenutoJobsHaveFailed
        expr: max(tenuto_failed_jobs) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} failed jobs wait to be retried or discarded."}
      - alert: TenutoAttemptsKeepFailing
        expr: >-
          sum by (activity) (rate(tenuto_attempts_total{outcome=~"retried|failed|timed_out"}[10m]))
          / sum by (activity) (rate(tenuto_attempts_total[10m])) > 0.5
        for: 10m
        labels: {severity: page}
        annotations: {summary: "Most attempts of {{ $labels.activity }} fail."}
      - alert: TenutoPauseIsForgotten
        expr: max(tenuto_paused_activities) > 0
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "An activity has been paused for an hour."}
      - alert: TenutoOutboxIsLate
        expr: max(tenuto_outbox_oldest_age_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Committed requests have not reached Temporal."}
      - alert: TenutoOutboxHasFailures
        expr: max(tenuto_outbox_failed) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} requests in the outbox have failed."}
      - alert: TenutoCannotReadTheOutbox
        expr: max(tenuto_outbox_readable) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker gets an answer from the database."}
