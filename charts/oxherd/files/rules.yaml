groups:
  - name: oxherd
    rules:
      - alert: OxherdBacklogNotMoving
        # Ready pods take nothing, or pods are wanted and none is ready.
        expr: oxherd_worker_consuming == 0 or (oxherd_worker_ready_pods == 0 and oxherd_worker_existing_pods > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Jobs wait, and Worker {{ $labels.worker }} takes none: oxherd doctor {{ $labels.worker }} -n {{ $labels.namespace }}"
      - alert: OxherdHighFailureRate
        expr: >-
          sum by (namespace, queue) (rate(oxherd_job_attempts_total{outcome="failed"}[5m]))
          / sum by (namespace, queue) (rate(oxherd_job_attempts_total{outcome=~"completed|failed"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the attempts on queue {{ $labels.queue }} fail"
      - alert: OxherdUnknownJobs
        expr: sum by (namespace, queue) (rate(oxherd_unknown_jobs_total[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Workers of queue {{ $labels.queue }} have no function for some jobs, which fail after an hour"
      - alert: OxherdJobsFailed
        expr: sum by (namespace, server, queue) (increase(oxherd_queue_jobs_finished_total{outcome="failed"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs of queue {{ $labels.queue }} have failed for good: oxherd dead-letters {{ $labels.queue }} --server {{ $labels.server }} -n {{ $labels.namespace }}"
      - alert: OxherdDeadLetters
        expr: max by (namespace, server, queue) (oxherd_queue_jobs{state="dead_lettered"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} has dead letters: oxherd dead-letters {{ $labels.queue }} --server {{ $labels.server }} -n {{ $labels.namespace }}"
      - alert: OxherdBackendDown
        expr: oxherd_backend_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The backend of QueueServer {{ $labels.server }} does not answer"
      - alert: OxherdScheduleMissed
        expr: oxherd_schedule_lateness_seconds > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "A run of JobScheduler {{ $labels.scheduler }} is five minutes late"
      - alert: OxherdUnsafeBackend
        expr: oxherd_backend_hazard > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "QueueServer {{ $labels.server }} has a hazard: {{ $labels.reason }}"
      - alert: OxherdBackendNearlyFull
        expr: oxherd_backend_used_ratio >= 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "QueueServer {{ $labels.server }} uses over 80% of its {{ $labels.resource }}"
      - alert: OxherdNoSchedulerLeads
        expr: max by (namespace, server) (oxherd_scheduler_leads) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler pod of QueueServer {{ $labels.server }} leads, so no Worker wakes"
