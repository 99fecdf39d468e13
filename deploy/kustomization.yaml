apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Overlays build on overlays/simulation, since kustomize lets none name a folder above itself.
resources: [overlays/simulation]
