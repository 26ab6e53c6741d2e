apiVersion: apps/v1
kind: Deployment
metadata:
  name: crossdock-serve
  labels: {app.kubernetes.io/component: serve}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
  template:
    metadata:
      labels: {app.kubernetes.io/component: serve}
      annotations:
        prometheus.io/port: "8320"
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: crossdock
          args: [serve, --host, 0.0.0.0, --port, "8320"]
          ports:
            - {name: http, containerPort: 8320}
          # It listens only once it has reached its database, and a restart would not bring that back.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 43200
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /healthz, which fails while the database is away.
          livenessProbe:
            httpGet: {path: /openapi.json, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          # Webhooks keep coming until the Service has dropped the pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: crossdock
spec:
  selector: {app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 8320, targetPort: http}
