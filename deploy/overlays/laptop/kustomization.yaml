apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# One scheduler, one agent and two providers.
namespace: fedmaas
resources: [../simulation]
replicas:
  - {name: scheduler, count: 1}
  - {name: agent, count: 1}
  - {name: forecaster, count: 2}
configMapGenerator:
  - {name: world, behavior: merge, literals: [FEDMAAS_SIMULATE=3200]}
  - {name: runs, behavior: merge, files: [policy.toml, forecast.toml]}
