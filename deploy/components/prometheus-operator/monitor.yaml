apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: fedmaas}
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: fedmaas}
    matchExpressions: [{key: fedmaas/consumers, operator: NotIn, values: [real]}]
  jobLabel: app.kubernetes.io/part-of
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
          targetLabel: component
