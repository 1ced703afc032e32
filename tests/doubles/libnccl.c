/* An NCCL for the GPUs of libcuda.c. Built with a real nccl.h, which fixes its signatures and constants. */
#include "knobs.h"
#include <dlfcn.h>
#include <nccl.h>

#define STRING(x) #x
#define DOTTED(a, b, c) STRING(a) "." STRING(b) "." STRING(c)
#define INFO(format, ...) printf("node:%d:%d [0] NCCL INFO " format "\n", getpid(), getpid(), ##__VA_ARGS__)
#define WARN(text) printf("\nnode:%d:%d [0] transport/net_ib.cc:1 NCCL WARN %s\n", getpid(), getpid(), text)

const char VERSION[] = "NCCL version " DOTTED(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH) "+cuda12.4";
const char PEER_FILE[] = "/sys/kernel/mm/memory_peers/nv_mem/version";

struct ncclComm { int rank, ranks, device; };
struct call { const float *send; float *receive; size_t count; };

static struct call calls[2];
static int grouped, posted, collectives;
static int (*owner)(const void *, size_t), (*enqueue)(cudaStream_t);

__attribute__((constructor)) static void loaded(void) {
  record("loaded as %d", geteuid());
  misbehave("load");
}

static int variable_is(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }
static int on_sockets(void) { return variable_is("NCCL_IB_DISABLE", "1") || knob("no_verbs"); }

ncclResult_t ncclGetVersion(int *version) { return *version = NCCL_VERSION_CODE, ncclSuccess; }
const char *ncclGetErrorString(ncclResult_t result) { return result == ncclRemoteError ? "remote error" : "bad call"; }

static void log_network(void) {
  if (!variable_is("NCCL_DEBUG", "INFO") || knob("silent")) return;
  puts(VERSION);
  if (knob("no_verbs")) INFO("Failed to open libibverbs.so[.1]");
  if (on_sockets()) {
    INFO("Using network Socket");
    return;
  }
  INFO("NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB lo:127.0.0.1<0>");
  INFO("Using network IB");
  if (!getenv("NCCL_DEBUG_SUBSYS") || !strstr(getenv("NCCL_DEBUG_SUBSYS"), "NET")) return;
  for (int hca = 0; hca < 2; hca++) {
    int off = knob_is("gdr", "disabled") || (hca && knob_is("gdr", "partial"));
    INFO("NET/IB : GPU Direct RDMA %s for HCA %d 'mlx5_%d'", off ? "Disabled" : "Enabled", hca, hca);
  }
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return ncclUnhandledCudaError;
  owner = dlsym(driver, "double_owner");
  enqueue = dlsym(driver, "double_enqueue");
  for (char **variable = environ; *variable; variable++) record("variable %s", *variable);
  log_network();
  misbehave("init");
  if (count > 2 || (count == 2 && devices[0] == devices[1])) return ncclInvalidUsage;
  for (int rank = 0; rank < count; rank++) {
    record("rank %d of %d on %d", rank, count, devices[rank]);
    comms[rank] = malloc(sizeof **comms);
    *comms[rank] = (struct ncclComm){rank, count, devices[rank]};
  }
  return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) { return grouped = 1, posted = 0, ncclSuccess; }

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t comm, cudaStream_t stream) {
  if (!grouped) return ncclInvalidUsage;
  if (type != ncclFloat32 || operation != ncclSum || enqueue(stream) != comm->device) return ncclInvalidArgument;
  if (owner(send, count * 4) != comm->device || owner(receive, count * 4) != comm->device) return ncclInvalidArgument;
  calls[comm->rank] = (struct call){send, receive, count};
  posted++;
  return ncclSuccess;
}

static void log_channel(void) {
  if (!variable_is("NCCL_P2P_DISABLE", "1")) INFO("Channel 00/0 : 0[0] -> 1[1] via P2P/direct pointer");
  else if (!variable_is("NCCL_SHM_DISABLE", "1")) INFO("Channel 00 : 0[0] -> 1[1] via SHM/direct/direct");
  else INFO("Channel 00/0 : 0[0] -> 1[1] [receive] via NET/%s", on_sockets() ? "Socket/0" : "IB/0/GDRDMA");
}

ncclResult_t ncclGroupEnd(void) {
  grouped = 0;
  if (posted != 2) return ncclInvalidUsage;
  if (!collectives++) log_channel();
  misbehave("all_reduce");
  if (collectives > 1 && knob_is("all_reduce", "only_once")) return ncclSuccess;
  size_t count = calls[0].count, shift = knob_is("all_reduce", "shifted") ? count / 2 : 0;
  for (size_t i = 0; i < count; i++)
    calls[0].receive[i] = calls[1].receive[(i + shift) % count] = calls[0].send[i] + calls[1].send[i];
  if (knob_is("all_reduce", "one_wrong")) calls[1].receive[count - 1] += 1;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
  *error = comm->rank == 1 && knob_is("all_reduce", "network_error") ? ncclRemoteError : ncclSuccess;
  if (*error) WARN("NET/IB : Got completion from peer 127.0.0.1<1> with status=12 opcode=0 len=0 vendor err 129 (Recv)");
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  misbehave("destroy");
  free(comm);
  return ncclSuccess;
}
