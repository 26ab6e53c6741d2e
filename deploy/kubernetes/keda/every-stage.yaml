apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: any
spec:
  # Never none: finalize sweeps and execute looks for files that nobody picked up, with no message to wake them.
  # A keyed run would also wait for five cold starts, one after the other.
  minReplicaCount: 1
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A run that is over within half a minute would be gone before the new pod was there.
        scaleUp:
          stabilizationWindowSeconds: 30
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
