# Kubernetes has no prolog to warn that a job is about to start, so probes that use a GPU are off.
probes:
  rdma:
    gpu_memory: false
  nccl:
    enabled: false

fabric:
  # Probes between nodes start once this key is in the Secret `gdrwatch` and the next line is in force.
  # secret_file: /run/secrets/gdrwatch/fabric-secret
  members:
    dns: [gdrwatch-peers]
  nccl:
    enabled: false

# Only where no Prometheus pages for these nodes:
# pagerduty: {routing_key_file: /run/secrets/gdrwatch/pagerduty-routing-key}
