apiVersion: 1
providers:
  - name: fedmaas
    type: file
    options: {path: /dashboards}
