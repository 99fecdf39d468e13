apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [prometheus.yaml, grafana.yaml]
components: [../dashboards]
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml, alerts.yml]
  - name: grafana
    files: [datasource.yml, provider.yml]
