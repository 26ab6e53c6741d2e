apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: crossdock
spec:
  secretTargetRef:
    # https://USER:PASSWORD@HOST:15671/VHOST, the address of RabbitMQ's management API
    - {parameter: host, name: crossdock-keda, key: host}
