/* An NCCL for the GPUs of libcuda.c. Built with a real nccl.h, which fixes its signatures and constants.
 * Two processes make two nodes, which talk over loopback. */
#include "knobs.h"
#include <arpa/inet.h>
#include <dlfcn.h>
#include <netinet/tcp.h>
#include <nccl.h>

#define STRING(x) #x
#define DOTTED(a, b, c) STRING(a) "." STRING(b) "." STRING(c)
#define INFO(format, ...) printf("node:%d:%d [0] NCCL INFO " format "\n", getpid(), getpid(), ##__VA_ARGS__)
#define WARN(text) printf("\nnode:%d:%d [0] transport/net_ib.cc:1 NCCL WARN %s\n", getpid(), getpid(), text)

const char VERSION[] = "NCCL version " DOTTED(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH) "+cuda12.4";
const char PEER_FILE[] = "/sys/kernel/mm/memory_peers/nv_mem/version";

struct ncclComm { int rank, ranks, device; };
struct call { const float *send; float *receive; size_t count; };

/* Spread over all 128 bytes, with NULs between, so that an id that was cut short is refused. */
struct id { in_port_t port; char zeros[122]; int magic; };
enum { MAGIC = 0x5ca1ab1e };

static struct call calls[2], swaps[4][4]; /* by local rank; by sender and receiver */
static int grouped, posted, swapped, joining, collectives;
static int first, locals, listener = -1, other = -1; /* this node's ranks, and the sockets to the other node */
static struct id root;
static int (*owner)(const void *, size_t), (*enqueue)(cudaStream_t), (*current)(void);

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

static int start(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return 0;
  owner = dlsym(driver, "double_owner");
  enqueue = dlsym(driver, "double_enqueue");
  current = dlsym(driver, "double_current");
  for (char **variable = environ; *variable; variable++) record("variable %s", *variable);
  log_network();
  misbehave("init");
  return 1;
}

static ncclComm_t new_rank(int rank, int ranks, int device) {
  record("rank %d of %d on %d", rank, ranks, device);
  ncclComm_t comm = malloc(sizeof *comm);
  *comm = (struct ncclComm){rank, ranks, device};
  locals++;
  return comm;
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices) {
  if (!start()) return ncclUnhandledCudaError;
  if (count > 2 || (count == 2 && devices[0] == devices[1])) return ncclInvalidUsage;
  for (int rank = 0; rank < count; rank++) comms[rank] = new_rank(rank, count, devices[rank]);
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  socklen_t size = sizeof address;
  listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, size) || listen(listener, 1)) return ncclSystemError;
  getsockname(listener, (void *)&address, &size);
  memcpy(id, &(struct id){address.sin_port, {0}, MAGIC}, sizeof *id);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) {
  static int taken = -1;
  memcpy(&root, &id, sizeof root);
  if (!locals && !start()) return ncclUnhandledCudaError;
  if (root.magic != MAGIC || ranks > 4 || rank >= ranks) return ncclInvalidArgument;
  if (!grouped || current() == taken) return ncclInvalidUsage;
  if (!locals) first = rank;
  *comm = new_rank(rank, ranks, taken = current());
  joining = 1;
  return ncclSuccess;
}

static ncclResult_t join(void) {
  struct sockaddr_in address = {AF_INET, root.port, {htonl(INADDR_LOOPBACK)}, {0}};
  record("joining %d", getpid());
  misbehave(first ? "second_node" : "first_node");
  other = first ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
  if (first && connect(other, (void *)&address, sizeof address)) return ncclRemoteError;
  setsockopt(other, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return ncclSuccess;
}

/* Give the other node `ours`, and take as much from it. */
static int trade(const float *ours, float *theirs, size_t count) {
  ssize_t size = count * 4;
  if (!first && send(other, ours, size, MSG_NOSIGNAL) != size) return 0;
  if (recv(other, theirs, size, MSG_WAITALL) != size) return 0;
  return !first || send(other, ours, size, MSG_NOSIGNAL) == size;
}

ncclResult_t ncclGroupStart(void) { return grouped = 1, posted = swapped = joining = 0, ncclSuccess; }

static int fits(const void *buffer, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  return grouped && type == ncclFloat32 && enqueue(stream) == comm->device && owner(buffer, count * 4) == comm->device;
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t comm, cudaStream_t stream) {
  if (operation != ncclSum || !fits(send, count, type, comm, stream)) return ncclInvalidArgument;
  if (!fits(receive, count, type, comm, stream)) return ncclInvalidArgument;
  calls[comm->rank - first] = (struct call){send, receive, count};
  posted++;
  return ncclSuccess;
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int to, ncclComm_t comm, cudaStream_t stream) {
  if (to >= comm->ranks || !fits(data, count, type, comm, stream)) return ncclInvalidArgument;
  swaps[comm->rank][to].send = data;
  swapped++;
  return ncclSuccess;
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int from, ncclComm_t comm, cudaStream_t stream) {
  if (from >= comm->ranks || !fits(data, count, type, comm, stream)) return ncclInvalidArgument;
  swaps[from][comm->rank].receive = data;
  swaps[from][comm->rank].count = count;
  swapped++;
  return ncclSuccess;
}

static void log_channel(void) {
  const char *network = on_sockets() ? "Socket/0" : knob_is("gdr", "disabled") ? "IB/0" : "IB/0/GDRDMA";
  if (other < 0 && !variable_is("NCCL_P2P_DISABLE", "1")) INFO("Channel 00/0 : 0[0] -> 1[1] via P2P/direct pointer");
  else if (other < 0 && !variable_is("NCCL_SHM_DISABLE", "1")) INFO("Channel 00 : 0[0] -> 1[1] via SHM/direct/direct");
  else INFO("Channel 00/0 : 0[0] -> 1[1] [receive] via NET/%s", network);
}

static ncclResult_t all_reduce(void) {
  if (posted != locals) return ncclInvalidUsage;
  misbehave("all_reduce");
  if (collectives > 1 && knob_is("all_reduce", "only_once")) return ncclSuccess;
  size_t count = calls[0].count, shift = knob_is("all_reduce", "shifted") ? count / 2 : 0;
  float *ours = calloc(count * 2, 4), *theirs = ours + count;
  for (int rank = 0; rank < locals; rank++)
    for (size_t i = 0; i < count; i++) ours[i] += calls[rank].send[i];
  if (other >= 0 && !trade(ours, theirs, count)) return ncclRemoteError;
  for (int rank = 0; rank < locals; rank++)
    for (size_t i = 0; i < count; i++) calls[rank].receive[(i + rank * shift) % count] = ours[i] + theirs[i];
  if (knob_is("all_reduce", "one_wrong")) calls[locals - 1].receive[count - 1] += 1;
  free(ours);
  return ncclSuccess;
}

static ncclResult_t all_to_all(void) {
  if (other < 0 || swapped != 4 * locals * locals) return ncclInvalidUsage;
  int away = locals - first; /* the other node's first rank */
  for (int from = 0; from < locals; from++)
    for (int to = 0; to < locals; to++) {
      struct call *here = &swaps[first + from][first + to], *in = &swaps[away + from][first + to];
      memcpy(here->receive, here->send, here->count * 4);
      if (!trade(swaps[first + from][away + to].send, in->receive, in->count)) return ncclRemoteError;
    }
  if (first && knob("all_to_all_wrong_on_second_node")) swaps[0][first].receive[0] += 1;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
  grouped = 0;
  if (joining) return join();
  if (!collectives++) log_channel();
  return swapped ? all_to_all() : all_reduce();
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
