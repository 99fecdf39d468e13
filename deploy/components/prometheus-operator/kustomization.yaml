apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# In place of `monitoring`, for a cluster that has its own Prometheus and Grafana.
resources: [monitor.yaml, rule.yaml]
components: [../dashboards]
