apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# A keeper alone, for the cluster of an organisation that is independent of the coordinator's.
namespace: fedmaas-keeper
resources: [../../base/namespace]
components: [../../components/keeper]
patches:
  - target: {kind: Service, name: keeper}
    patch: |
      - {op: add, path: /spec/type, value: LoadBalancer}
  # Any address may connect, and only a coordinator's certificate may call.
  - target: {kind: NetworkPolicy, name: keeper}
    patch: |
      - {op: remove, path: /spec/ingress/0/from}
