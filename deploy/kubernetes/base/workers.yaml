# every-pod.yaml and every-worker.yaml fill these in. They name no replicas, so that applying them undoes no scaling.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crossdock-ingest
  labels: {app.kubernetes.io/component: ingest}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/component: ingest}
    spec:
      # It stops after the page in hand. A query that takes longer is cut off, and its read resumes elsewhere.
      terminationGracePeriodSeconds: 60
      containers:
        - name: crossdock
          args: [worker, ingest, --host, 0.0.0.0, --port, "9320"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crossdock-normalize
  labels: {app.kubernetes.io/component: normalize}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: normalize}
  template:
    metadata:
      labels: {app.kubernetes.io/component: normalize}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: crossdock
          args: [worker, normalize, --host, 0.0.0.0, --port, "9320"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crossdock-transform
  labels: {app.kubernetes.io/component: transform}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: transform}
  template:
    metadata:
      labels: {app.kubernetes.io/component: transform}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: crossdock
          args: [worker, transform, --host, 0.0.0.0, --port, "9320"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crossdock-execute
  labels: {app.kubernetes.io/component: execute}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: execute}
  template:
    metadata:
      labels: {app.kubernetes.io/component: execute}
    spec:
      # Two waves of requests, each a search and a create that may take a profile's timeout of 30 seconds.
      # A create that is cut off is in doubt, so raise this with the timeout.
      terminationGracePeriodSeconds: 150
      containers:
        - name: crossdock
          args: [worker, execute, --host, 0.0.0.0, --port, "9320"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crossdock-finalize
  labels: {app.kubernetes.io/component: finalize}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: finalize}
  template:
    metadata:
      labels: {app.kubernetes.io/component: finalize}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: crossdock
          args: [worker, finalize, --host, 0.0.0.0, --port, "9320"]
