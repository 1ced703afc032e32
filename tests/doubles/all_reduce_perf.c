/* The table of nccl-tests, after the log of whichever NCCL was preloaded. */
#include "knobs.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
  const char *version = dlsym(RTLD_DEFAULT, "VERSION");
  char line[4096] = "";
  for (int i = 1; i < argc; i++) strcat(strcat(line, " "), argv[i]);
  record("all_reduce_perf%s", line);
  misbehave("tests");
  int wrong = knob("tests_wrong") ? atoi(knob("tests_wrong")) : 0;
  printf("# nThread 1 nGpus 2 minBytes %1$s maxBytes %1$s step: 1048576(bytes) warmup iters: 1 iters: 10\n", argv[2]);
  puts(knob("tests_version") ? knob("tests_version") : version);
  puts("node:1:1 [0] NCCL INFO Using network IB");
  puts("node:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] [receive] via NET/IB/0/GDRDMA");
  puts("#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong");
  printf("%1$12s %2$13d     float     sum      -1     1.64   40.00   40.00 %3$6d     1.64   40.00   40.00 %3$6d\n",
         argv[2], atoi(argv[2]) / 4, wrong);
  printf("# Out of bounds values : %d %s\n# Avg bus bandwidth    : 40\n", wrong, wrong ? "FAILED" : "OK");
  return wrong != 0;
}
