"""Whether NCCL gets GPUDirect RDMA: predicted from its bytes, then overridden by what NCCL itself said."""
