# For one Crossdock and its RabbitMQ. A runbook is a section of the manual.
groups:
  - name: crossdock-processes
    rules:
      - alert: CrossdockServeDown
        expr: absent(crossdock_store_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No `crossdock serve` answers Prometheus.
          description: Schedules and webhooks have stopped, and so have most of these alerts. Start it, or read its log.
          runbook: docs/operations.md#serve

      - alert: CrossdockDatabaseAway
        expr: max(crossdock_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Crossdock cannot reach its database.
          description: All work waits, and webhooks are refused. Bring PostgreSQL back. The workers need no restart.
          runbook: docs/operations.md#the-database-is-away

      - alert: CrossdockBrokerAway
        # Without its database, serve does not try the broker.
        expr: max(crossdock_broker_up) == 0 and max(crossdock_store_up) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Crossdock cannot reach RabbitMQ.
          description: All runs wait. Bring RabbitMQ back. The workers need no restart.
          runbook: docs/operations.md#the-broker-is-away

      - alert: CrossdockStageWithoutWorker
        expr: max by (stage) (crossdock_workers) == 0 and on () max(crossdock_broker_up) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.stage }} worker is running.
          description: Every run stops at this stage. Start a worker, or read why the last one ended.
          runbook: docs/operations.md#when-a-stage-fails

      - alert: CrossdockWorkerUnhealthy
        expr: crossdock_worker_healthy == 0 and on () max(crossdock_broker_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.stage }} worker at {{ $labels.instance }} is not working, though both servers are up.
          description: Read its log, which names the server that it waits for, and check its network and its URLs.
          runbook: docs/operations.md#when-a-stage-fails

      - alert: CrossdockWorkerRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and on (job, instance) max_over_time(crossdock_worker_healthy[30m])
        labels: {severity: warning}
        annotations:
          summary: The worker at {{ $labels.instance }} keeps restarting.
          description: See whether it ran out of memory, and look for dead letters of the category unknown.
          runbook: docs/operations.md#a-worker-keeps-dying

  - name: crossdock-jobs
    rules:
      - alert: CrossdockRunStuck
        # Longer than the longest of the usual retry delays.
        expr: max by (crossdock_job) (crossdock_seconds_since_progress) > 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A run of {{ $labels.crossdock_job }} has not moved for 15 minutes.
          description: Find the queue that holds its work, and read that stage's log.
          runbook: docs/operations.md#a-run-is-stuck

      - alert: CrossdockScheduleLate
        expr: |
          max by (crossdock_job) (crossdock_job_overdue) == 1
          unless max by (crossdock_job) (crossdock_seconds_since_progress) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The scheduled runs of {{ $labels.crossdock_job }} do not start.
          description: Read the logs of serve, which queues them, and of ingest, which starts them.
          runbook: docs/operations.md#a-run-is-stuck

      - alert: CrossdockJobFailing
        expr: max by (crossdock_job) (crossdock_job_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The last run of {{ $labels.crossdock_job }} failed.
          description: Its error is in `crossdock runs show`. Mend the cause, and run the job again.
          runbook: docs/operations.md#a-job-fails

      - alert: CrossdockDeadLetters
        expr: max by (crossdock_job) (crossdock_dead_letters_pending) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Dead letters of {{ or $labels.crossdock_job "no known job" }} wait for a person.
          description: Read them with `crossdock dlq list`, mend the cause, and replay or discard them.
          runbook: docs/operations.md#a-job-fails

  - name: crossdock-rabbitmq
    rules:
      - alert: CrossdockQueueWithoutConsumer
        expr: |
          max by (vhost, queue) (
            rabbitmq_detailed_queue_consumers{queue=~"crossdock[.](ingest|normalize|transform|execute|finalize|dlq)"}
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing consumes {{ $labels.queue }} in {{ $labels.vhost }}.
          description: Start a worker of that stage, or of finalize for crossdock.dlq. If one runs, read its log.
          runbook: docs/operations.md#when-a-stage-fails

      - alert: CrossdockQueueBacklog
        # One mapping has 12 pages out at most, so no single run can do this.
        expr: |
          max by (vhost, queue) (
            rabbitmq_detailed_queue_messages_ready{queue=~"crossdock[.](ingest|normalize|transform|execute|finalize|dlq)"}
          ) > 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 50 messages have been waiting in {{ $labels.queue }} for 15 minutes.
          description: Add workers of that stage, unless they are waiting for a slow source or target.
          runbook: docs/operations.md#scaling

      - alert: CrossdockQueueMetricsMissing
        expr: absent(rabbitmq_detailed_queue_consumers{queue="crossdock.ingest"}) and on () max(crossdock_broker_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: RabbitMQ is up, but Prometheus has no metrics of Crossdock's queues.
          description: Enable the plugin rabbitmq_prometheus, and scrape /metrics/detailed on every node.
          runbook: docs/operations.md#queues

      - alert: RabbitMQMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: RabbitMQ at {{ $labels.instance }} is out of memory, and blocks all publishing.
          description: Give it more memory, or find the queue that fills it. The workers go on by themselves.
          runbook: docs/operations.md#the-broker-has-an-alarm

      - alert: RabbitMQDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: RabbitMQ at {{ $labels.instance }} is out of disk space, and blocks all publishing.
          description: Free some space. The workers go on by themselves.
          runbook: docs/operations.md#the-broker-has-an-alarm

      - alert: RabbitMQNodeUnreachable
        expr: max(rabbitmq_unreachable_cluster_peers_count) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A RabbitMQ node is out of reach of the others.
          description: Bring it back before another goes, because a queue needs most of its nodes.
          runbook: docs/operations.md#the-broker-is-away
