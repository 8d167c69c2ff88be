# Example rules for Prometheus, on Turnout's /metrics. Change the thresholds to suit your DAGs.
groups:
  - name: turnout
    rules:
      - alert: TurnoutSchedulerDown
        expr: turnout_scheduler_up == 0 or absent(turnout_scheduler_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler is running, or Prometheus cannot reach the web server.

      - alert: TurnoutRunLate
        expr: turnout_dag_lateness_seconds > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dag_id }} is {{ $value | humanizeDuration }} past a deadline."
          description: "Run: turnout why --late {{ $labels.dag_id }}"

      - alert: TurnoutRunFailed
        expr: turnout_latest_run_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest run of {{ $labels.dag_id }} has failed."
          description: "Run: turnout why {{ $labels.dag_id }}"

      - alert: TurnoutNoSuccessForADay
        # Name the DAGs that run daily.
        expr: time() - turnout_dag_last_success_timestamp_seconds{dag_id=~"daily_.*"} > 26 * 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dag_id }} last succeeded {{ $value | humanizeDuration }} ago."

      - alert: TurnoutRunSlow
        expr: turnout_dag_running_seconds > 600 + 2 * avg_over_time(turnout_dag_last_duration_seconds[7d])
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.dag_id }} has taken more than twice its usual time."

      - alert: TurnoutTaskStuckInQueue
        expr: turnout_dag_oldest_queued_task_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "A task of {{ $labels.dag_id }} has waited {{ $value | humanizeDuration }} for a slot or a worker."

      - alert: TurnoutDagHeldUp
        expr: turnout_dag_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dag_id }} has a problem of the kind {{ $labels.kind }}."
          description: "Run: turnout jobs check"

      - alert: TurnoutConsumerBehind
        expr: turnout_consumer_lag_seconds > 300 or turnout_consumer_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The consumer {{ $labels.consumer }} is behind or failing."
          description: "Run: turnout jobs check"
