apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - workers.yaml
  - serve.yaml
  - budgets.yaml

labels:
  - pairs:
      app.kubernetes.io/name: crossdock
    includeSelectors: true

patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
  - path: every-worker.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/component != serve}

configMapGenerator:
  - name: crossdock
    literals:
      - CROSSDOCK_SECRETS_DIR=/run/secrets/crossdock
