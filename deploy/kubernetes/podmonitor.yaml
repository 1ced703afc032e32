apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gdrwatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gdrwatch
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # The rules and dashboards look for "gdrwatch" in the job's name.
        - action: replace
          targetLabel: job
          replacement: gdrwatch
        # Pages name the node. The port stays for the dashboards' link to the status page.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name, __meta_kubernetes_pod_container_port_number]
          separator: ":"
          targetLabel: instance
        # With the pod's name in them, alerts would resolve and page again at every rollout.
        - action: labeldrop
          regex: pod|container|endpoint|namespace
