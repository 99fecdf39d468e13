apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# What all long-running fedmaas containers share.
patches:
  - path: service.yaml
    target: {labelSelector: app.kubernetes.io/component=service}
