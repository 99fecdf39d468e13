apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: dashboards
    files: [training.json, services.json, forecasting.json] # written by `make dashboards`
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"} # what the sidecar of Grafana's Helm chart looks for
