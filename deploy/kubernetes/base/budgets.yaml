# A drain takes one pod of a stage at a time. While a server is away no pod is ready, and that must not block it.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crossdock-ingest
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: ingest}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crossdock-normalize
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: normalize}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crossdock-transform
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: transform}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crossdock-execute
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: execute}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crossdock-finalize
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: finalize}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crossdock-serve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
