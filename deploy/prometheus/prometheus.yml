# For a Prometheus on the same machine as serve and RabbitMQ. See docs/monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: crossdock
    static_configs:
      - targets: ["127.0.0.1:8320"]
    http_sd_configs:
      - url: http://127.0.0.1:8320/metrics/targets

  # After `rabbitmq-plugins enable rabbitmq_prometheus`. In both jobs, list every node.
  - job_name: rabbitmq
    static_configs:
      - targets: ["127.0.0.1:15692"]

  # /metrics adds all queues together. This path tells them apart.
  - job_name: rabbitmq-queues
    metrics_path: /metrics/detailed
    params:
      family: [queue_coarse_metrics, queue_consumer_count]
    static_configs:
      - targets: ["127.0.0.1:15692"]
