apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# 100,000 consumers, at a quarter of the default epsilon.
namespace: fedmaas
resources: [../simulation]
replicas:
  - {name: coordinator, count: 2}
  - {name: scheduler, count: 6}
  - {name: agent, count: 10}
configMapGenerator:
  - {name: world, behavior: merge, literals: [FEDMAAS_SIMULATE=10000]}
  - {name: runs, behavior: merge, files: [policy.toml]}
patches:
  - target: {kind: Deployment|StatefulSet, name: agent|scheduler}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 500m, memory: 512Mi}
