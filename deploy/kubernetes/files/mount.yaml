apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: crossdock
          volumeMounts:
            - {name: files, mountPath: /files}
      volumes:
        - name: files
          persistentVolumeClaim: {claimName: crossdock-files}
