apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fedmaas
resources: [../../base]
components:
  - ../../components/secrets
  - ../../components/redis
  - ../../components/keeper
  - ../../components/monitoring
  - ../../components/simulation
