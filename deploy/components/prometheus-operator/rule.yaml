# `make dashboards` copies the spec from ../monitoring/alerts.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: fedmaas}
spec:
  groups:
    - name: fedmaas
      rules:
        - record: fedmaas:run_active
          expr: max by (namespace, kind) (fedmaas_run_active) > 0

        # Now if a round was just applied, or else what it was before, or now if the run is new.
        - record: fedmaas:run_progress:timestamp_seconds
          expr: |
            (
              time() * fedmaas:run_active and on (namespace, kind)
                increase(fedmaas_rounds_total{outcome="applied"}[2m]) > 0
            )
            or (fedmaas:run_progress:timestamp_seconds and fedmaas:run_active)
            or time() * fedmaas:run_active

        - alert: FedmaasRunStalled
          expr: |
            time() - fedmaas:run_progress:timestamp_seconds
              > 900 + max by (namespace, kind) (fedmaas_round_interval_seconds and fedmaas_run_active > 0)
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.kind }} run's next round is 15 minutes late. `fedmaas runs list` says why.

        - alert: FedmaasRunFailed
          expr: sum by (namespace, kind) (increase(fedmaas_runs_ended_total{state="failed"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: A {{ $labels.kind }} run failed. `fedmaas runs list` says why.

        # A forecasting run's epsilon is that of its uploads, which is not its guarantee.
        - alert: FedmaasBudgetNearlySpent
          expr: |
            max by (namespace) (
              fedmaas_epsilon{kind="policy"} / (fedmaas_epsilon_budget > 0) and fedmaas_run_active > 0
            ) > 0.9
          for: 5m
          labels: {severity: info}
          annotations:
            summary: Some consumers have spent over 90% of the run's epsilon, so training will soon end.

        # A keeper that was never scraped is another organisation's, and shows as a stalled run.
        - alert: FedmaasKeeperMissing
          expr: |
            count by (namespace) (last_over_time(up{job="fedmaas", component="keeper"}[7d]))
              unless on (namespace) up{job="fedmaas", component="keeper"} == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The keeper is missing, so no round can open.

        - alert: FedmaasNoLeader
          expr: |
            count by (namespace) (up{job="fedmaas", component=~"coordinator|scheduler"})
              unless on (namespace) (fedmaas_coordinator_leader == 1 and fedmaas_store_up == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No coordinator drives runs. Check its pod, and Redis.

        - alert: FedmaasStoreNearlyFull
          expr: |
            max by (namespace) (redis_memory_used_bytes{job="fedmaas"} / (redis_memory_max_bytes > 0)) > 0.8
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Redis is over 80% full, and will refuse rounds and bookings. Raise its maxmemory.

        - alert: FedmaasCertificateExpiring
          expr: |
            min by (namespace, component) (fedmaas_certificate_expiry_timestamp_seconds > 0) - time()
              < 21 * 86400
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.component }}'s certificate runs out within three weeks.
