apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: crossdock-files
spec:
  # Set storageClassName to a class that many nodes can write, and that honours flock and fsync.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
