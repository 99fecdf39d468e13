# For `promtool test rules`. A check without samples expects silence.
rule_files: [../../deploy/components/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a run stops making rounds, and later goes on
    interval: 1m
    input_series:
      - series: 'fedmaas_run_active{namespace="a", kind="policy"}'
        values: 1x60
      - series: 'fedmaas_round_interval_seconds{namespace="a", kind="policy"}'
        values: 0x60
      - series: 'fedmaas_rounds_total{namespace="a", kind="policy", outcome="applied"}'
        values: 0+1x10 10x29 11+1x20
      - series: 'fedmaas_rounds_total{namespace="a", kind="policy", outcome="abandoned"}'
        values: 0+1x60
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 25m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 30m
        exp_samples: &firing [{labels: '{namespace="a"}', value: 1}]
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 45m

  - name: a run never gets its first round, and is stopped
    interval: 1m
    input_series:
      - series: 'fedmaas_run_active{namespace="a", kind="policy"}'
        values: 1x30 0x30
      - series: 'fedmaas_round_interval_seconds{namespace="a", kind="policy"}'
        values: 0x60
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 14m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 17m
        exp_samples: *firing
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 35m

  - name: a pilot waits an hour between rounds
    interval: 1m
    input_series:
      - series: 'fedmaas_run_active{namespace="a", kind="policy"}'
        values: 1x90
      - series: 'fedmaas_round_interval_seconds{namespace="a", kind="policy"}'
        values: 3600x90
      - series: 'fedmaas_rounds_total{namespace="a", kind="policy", outcome="applied"}'
        values: 3x90
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 70m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunStalled", alertstate="firing"})
        eval_time: 80m
        exp_samples: *firing

  - name: a run fails
    interval: 1m
    input_series:
      - series: 'fedmaas_runs_ended_total{namespace="a", kind="policy", state="failed"}'
        values: 0x9 1x80
      - series: 'fedmaas_runs_ended_total{namespace="a", kind="policy", state="finished"}'
        values: 0+1x90
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunFailed", alertstate="firing"})
        eval_time: 9m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunFailed", alertstate="firing"})
        eval_time: 11m
        exp_samples: *firing
      - expr: count by (namespace) (ALERTS{alertname="FedmaasRunFailed", alertstate="firing"})
        eval_time: 80m

  - name: the budget runs low, and the run ends
    interval: 1m
    input_series:
      - series: 'fedmaas_run_active{namespace="a", kind="policy"}'
        values: 1x45 0x15
      - series: 'fedmaas_epsilon{namespace="a", kind="policy"}'
        values: 0+0.1x39 4x20
      - series: 'fedmaas_epsilon_budget{namespace="a", kind="policy"}'
        values: 4x60
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasBudgetNearlySpent", alertstate="firing"})
        eval_time: 36m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasBudgetNearlySpent", alertstate="firing"})
        eval_time: 44m
        exp_samples: *firing
      - expr: count by (namespace) (ALERTS{alertname="FedmaasBudgetNearlySpent", alertstate="firing"})
        eval_time: 50m

  - name: a forecasting run's uploads are no budget
    interval: 1m
    input_series:
      - series: 'fedmaas_run_active{namespace="a", kind="forecast"}'
        values: 1x20
      - series: 'fedmaas_epsilon{namespace="a", kind="forecast"}'
        values: 8x20
      - series: 'fedmaas_epsilon_budget{namespace="a", kind="forecast"}'
        values: 8x20
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasBudgetNearlySpent", alertstate="firing"})
        eval_time: 20m

  - name: the keeper restarts, later vanishes, and returns
    interval: 1m
    input_series:
      - series: 'up{namespace="a", job="fedmaas", component="keeper"}'
        values: 1x4 0 0 1x12 stale _x19 1x10
      - series: 'up{namespace="b", job="fedmaas", component="keeper"}'
        values: 1x50
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasKeeperMissing", alertstate="firing"})
        eval_time: 7m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasKeeperMissing", alertstate="firing"})
        eval_time: 22m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasKeeperMissing", alertstate="firing"})
        eval_time: 27m
        exp_samples: *firing
      - expr: count by (namespace) (ALERTS{alertname="FedmaasKeeperMissing", alertstate="firing"})
        eval_time: 45m

  - name: a standby takes over, and then the store goes
    interval: 1m
    input_series:
      - series: 'up{namespace="a", job="fedmaas", component="scheduler"}'
        values: 1x40
      - series: 'fedmaas_coordinator_leader{namespace="a", pod="first"}'
        values: 1x9 0x30
      - series: 'fedmaas_coordinator_leader{namespace="a", pod="second"}'
        values: 0x10 1x30
      - series: 'fedmaas_store_up{namespace="a", pod="first"}'
        values: 1x24 0x15
      - series: 'fedmaas_store_up{namespace="a", pod="second"}'
        values: 1x24 0x15
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasNoLeader", alertstate="firing"})
        eval_time: 20m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasNoLeader", alertstate="firing"})
        eval_time: 32m
        exp_samples: *firing

  - name: Redis fills up
    interval: 1m
    input_series:
      - series: 'redis_memory_used_bytes{namespace="a", job="fedmaas"}'
        values: 70+1x25
      - series: 'redis_memory_max_bytes{namespace="a", job="fedmaas"}'
        values: 100x25
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasStoreNearlyFull", alertstate="firing"})
        eval_time: 10m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasStoreNearlyFull", alertstate="firing"})
        eval_time: 18m
        exp_samples: *firing

  - name: a certificate comes within three weeks of its end
    interval: 1m
    input_series:
      - series: 'fedmaas_certificate_expiry_timestamp_seconds{namespace="a", component="keeper"}'
        values: 1815000x20
      - series: 'fedmaas_certificate_expiry_timestamp_seconds{namespace="a", component="simulation"}'
        values: 0x20
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="FedmaasCertificateExpiring", alertstate="firing"})
        eval_time: 5m
      - expr: count by (namespace) (ALERTS{alertname="FedmaasCertificateExpiring", alertstate="firing"})
        eval_time: 15m
        exp_samples: *firing
