# kubectl apply --kustomize deploy/kubernetes, after the steps in docs/kubernetes.md
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: crossdock
resources:
  - namespace.yaml
  - base

# Take out any that your cluster cannot offer.
components:
  - files # a ReadWriteMany volume, for profiles that name local folders
  - keda # scales the stages by the depth of their queues
  - prometheus-operator # a PodMonitor

images:
  - name: crossdock
    newName: registry.example.com/crossdock
    newTag: 0.1.0

# Any setting that is no secret. A change restarts the pods, one at a time.
configMapGenerator:
  - name: crossdock
    behavior: merge
    literals:
      - CROSSDOCK_CONSOLE_URL=http://127.0.0.1:8320
