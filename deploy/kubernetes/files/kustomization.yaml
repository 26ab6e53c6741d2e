apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - claim.yaml

# Ingest reads files and checks the output folder, execute writes, and serve tests and previews.
patches:
  - path: mount.yaml
    target: {kind: Deployment, labelSelector: "app.kubernetes.io/component in (ingest, execute, serve)"}

configMapGenerator:
  - name: crossdock
    behavior: merge
    literals:
      - CROSSDOCK_FILE_FOLDERS=/files:/etc/crossdock/ca
