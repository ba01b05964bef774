rule_files: [../../../docs/alerts.yml]
tests:
  - name: a healthy app with a short burst of trouble
    interval: 1m
    input_series:
      - {series: 'tenuto_server_readable', values: 1x70}
      - {series: 'tenuto_queue_workers{queue="shop"}', values: 2x70}
      - {series: 'tenuto_queue_oldest_age_seconds{queue="shop"}', values: 0x67 400 400 400}
      - {series: 'tenuto_failed_jobs', values: 0x70}
      - {series: 'tenuto_paused_activities', values: 0x40 1x29}
      - {series: 'tenuto_outbox_oldest_age_seconds', values: 1x70}
      - {series: 'tenuto_outbox_failed', values: 0x70}
      - {series: 'tenuto_outbox_readable', values: 1x70}
      - {series: 'tenuto_attempts_total{activity="charge", outcome="completed"}', values: 0+10x70}
      - {series: 'tenuto_attempts_total{activity="charge", outcome="retried"}', values: 0+1x70}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []
  - name: no worker at all
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TenutoHasNoWorkers"}', value: 1}
  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'tenuto_server_readable', values: 0x70}
      - {series: 'tenuto_queue_workers{queue="shop"}', values: 0x70}
      - {series: 'tenuto_queue_oldest_age_seconds{queue="shop"}', values: 0+60x70}
      - {series: 'tenuto_failed_jobs', values: 3x70}
      - {series: 'tenuto_paused_activities', values: 1x70}
      - {series: 'tenuto_outbox_oldest_age_seconds', values: 0+60x70}
      - {series: 'tenuto_outbox_failed', values: 1x70}
      - {series: 'tenuto_outbox_readable', values: 0x70}
      - {series: 'tenuto_attempts_total{activity="charge", outcome="completed"}', values: 0+1x70}
      - {series: 'tenuto_attempts_total{activity="charge", outcome="retried"}', values: 0+10x70}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="TenutoCannotReachTemporal"}', value: 1}
          - {labels: '{alertname="TenutoQueueHasNoWorker"}', value: 1}
          - {labels: '{alertname="TenutoQueueIsLate"}', value: 1}
          - {labels: '{alertname="TenutoJobsHaveFailed"}', value: 1}
          - {labels: '{alertname="TenutoAttemptsKeepFailing"}', value: 1}
          - {labels: '{alertname="TenutoPauseIsForgotten"}', value: 1}
          - {labels: '{alertname="TenutoOutboxIsLate"}', value: 1}
          - {labels: '{alertname="TenutoOutboxHasFailures"}', value: 1}
          - {labels: '{alertname="TenutoCannotReadTheOutbox"}', value: 1}
