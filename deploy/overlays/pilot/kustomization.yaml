apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Agents host real consumers, and no run starts until an operator starts one.
namespace: fedmaas
resources: [../../base]
components:
  - ../../components/secrets
  - ../../components/redis
  - ../../components/keeper
  - ../../components/monitoring
replicas:
  - {name: coordinator, count: 2}
  - {name: agent, count: 1}
