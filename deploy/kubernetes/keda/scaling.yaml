# A stage gets one worker for each `value` messages in its queue. every-stage.yaml fills these in.
#
# A mapping has only 12 pages out at once, and a worker holds its share unacked. So the values are small, and the
# protocol is HTTP: over AMQP the broker counts only ready messages, and a busy stage would look idle.
# A read is one message for as long as it lasts, and a fast one keeps a core busy.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: crossdock-ingest
spec:
  scaleTargetRef: {name: crossdock-ingest}
  maxReplicaCount: 3
  triggers:
    - type: rabbitmq
      metadata: {protocol: http, queueName: crossdock.ingest, mode: QueueLength, value: "2"}
      authenticationRef: {name: crossdock}
---
# One run's 12 pages, all waiting here, ask for three workers.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: crossdock-normalize
spec:
  scaleTargetRef: {name: crossdock-normalize}
  maxReplicaCount: 4
  triggers:
    - type: rabbitmq
      metadata: {protocol: http, queueName: crossdock.normalize, mode: QueueLength, value: "4"}
      authenticationRef: {name: crossdock}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: crossdock-transform
spec:
  scaleTargetRef: {name: crossdock-transform}
  maxReplicaCount: 4
  triggers:
    - type: rabbitmq
      metadata: {protocol: http, queueName: crossdock.transform, mode: QueueLength, value: "4"}
      authenticationRef: {name: crossdock}
---
# A worker has eight handlers. One target is seldom faster with more workers, but several targets are.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: crossdock-execute
spec:
  scaleTargetRef: {name: crossdock-execute}
  maxReplicaCount: 4
  triggers:
    - type: rabbitmq
      metadata: {protocol: http, queueName: crossdock.execute, mode: QueueLength, value: "8"}
      authenticationRef: {name: crossdock}
---
# Its messages are small and quick. It also sweeps, which no message asks for.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: crossdock-finalize
spec:
  scaleTargetRef: {name: crossdock-finalize}
  maxReplicaCount: 2
  triggers:
    - type: rabbitmq
      metadata: {protocol: http, queueName: crossdock.finalize, mode: QueueLength, value: "50"}
      authenticationRef: {name: crossdock}
