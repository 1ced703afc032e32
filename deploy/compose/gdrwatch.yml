# Nothing warns this container that a job is about to start, so probes that use a GPU are off.
probes:
  rdma:
    gpu_memory: false
  nccl:
    enabled: false
