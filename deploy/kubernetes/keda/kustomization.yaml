apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - login.yaml
  - scaling.yaml

patches:
  - path: every-stage.yaml
    target: {kind: ScaledObject}
