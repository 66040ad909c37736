# For `promtool test rules`. Some series set an alert off, and the others must not.
rule_files: [../../charts/oxherd/files/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'oxherd_worker_consuming{namespace="n", worker="deaf"}', values: 0x20}
      - {series: 'oxherd_worker_consuming{namespace="n", worker="fine"}', values: 1x20}
      - {series: 'oxherd_worker_ready_pods{namespace="n", worker="broken"}', values: 0x20}
      - {series: 'oxherd_worker_existing_pods{namespace="n", worker="broken"}', values: 1x20}
      - {series: 'oxherd_worker_ready_pods{namespace="n", worker="asleep"}', values: 0x20}
      - {series: 'oxherd_worker_existing_pods{namespace="n", worker="asleep"}', values: 0x20}
      - {series: 'oxherd_job_attempts_total{queue="bad", outcome="failed"}', values: 0+20x20}
      - {series: 'oxherd_job_attempts_total{queue="bad", outcome="completed"}', values: 0+80x20}
      - {series: 'oxherd_job_attempts_total{queue="fine", outcome="failed"}', values: 0+5x20}
      - {series: 'oxherd_job_attempts_total{queue="fine", outcome="completed"}', values: 0+95x20}
      - {series: 'oxherd_unknown_jobs_total{queue="unknown"}', values: 0+2x20}
      - {series: 'oxherd_unknown_jobs_total{queue="rolled-out"}', values: 0+2x8 16x11}
      - {series: 'oxherd_queue_jobs_finished_total{server="s", queue="node", outcome="failed"}', values: 0x15 1x4}
      - {series: 'oxherd_queue_jobs_finished_total{server="s", queue="long-ago", outcome="failed"}', values: 0 3x19}
      - {series: 'oxherd_queue_jobs_finished_total{server="s", queue="fine", outcome="completed"}', values: 0+9x20}
      - {series: 'oxherd_queue_jobs{server="s", queue="poisoned", state="dead_lettered"}', values: 2x20}
      - {series: 'oxherd_queue_jobs{server="s", queue="replayed", state="dead_lettered"}', values: 2x10 0x9}
      - {series: 'oxherd_backend_up{server="down"}', values: 0x20}
      - {series: 'oxherd_backend_up{server="restarted"}', values: 1x18 0 0}
      - {series: 'oxherd_schedule_lateness_seconds{scheduler="missed"}', values: 0+60x20}
      - {series: 'oxherd_schedule_lateness_seconds{scheduler="fine"}', values: 5x20}
      - {series: 'oxherd_backend_hazard{server="cache", reason="EvictionPolicy"}', values: 1x20}
      - {series: 'oxherd_backend_used_ratio{server="full", resource="memory"}', values: 0.85x20}
      - {series: 'oxherd_backend_used_ratio{server="roomy", resource="disk"}', values: 0.7x20}
      - {series: 'oxherd_scheduler_leads{server="cut-off", pod="a"}', values: 0x20}
      - {series: 'oxherd_scheduler_leads{server="pair", pod="a"}', values: 0x20}
      - {series: 'oxherd_scheduler_leads{server="pair", pod="b"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, worker, queue, server, scheduler) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="OxherdBacklogNotMoving", worker="deaf"}', value: 1}
          - {labels: '{alertname="OxherdBacklogNotMoving", worker="broken"}', value: 1}
          - {labels: '{alertname="OxherdHighFailureRate", queue="bad"}', value: 1}
          - {labels: '{alertname="OxherdUnknownJobs", queue="unknown"}', value: 1}
          - {labels: '{alertname="OxherdJobsFailed", server="s", queue="node"}', value: 1}
          - {labels: '{alertname="OxherdDeadLetters", server="s", queue="poisoned"}', value: 1}
          - {labels: '{alertname="OxherdBackendDown", server="down"}', value: 1}
          - {labels: '{alertname="OxherdScheduleMissed", scheduler="missed"}', value: 1}
          - {labels: '{alertname="OxherdUnsafeBackend", server="cache"}', value: 1}
          - {labels: '{alertname="OxherdBackendNearlyFull", server="full"}', value: 1}
          - {labels: '{alertname="OxherdNoSchedulerLeads", server="cut-off"}', value: 1}
