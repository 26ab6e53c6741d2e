apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: crossdock
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: crossdock}
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: 30s, scrapeTimeout: 20s}
