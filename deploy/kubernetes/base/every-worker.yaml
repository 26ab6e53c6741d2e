apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/port: "9320"
    spec:
      containers:
        - name: crossdock
          ports:
            - {name: http, containerPort: 9320}
          # A rollout goes on only once the new worker consumes.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /healthz, which fails in every worker while a server is away. A stuck worker ends itself, so
          # this is only for a process that has not answered at all for five minutes.
          livenessProbe:
            httpGet: {path: /metrics, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
