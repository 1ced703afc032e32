# For a node with NVIDIA GPUs, RDMA adapters and the NVIDIA Container Toolkit:
#   docker compose -f compose.yaml -f gpu.yaml up -d
services:
  gdrwatch:
    devices: ["/dev/infiniband:/dev/infiniband:rw"]
    deploy:
      resources:
        reservations:
          devices:
            # This shares the GPUs. It takes none away from jobs.
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}
