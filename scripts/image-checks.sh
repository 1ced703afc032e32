#!/usr/bin/env bash
# Usage: image-checks.sh CHECK
# The half of check-image.sh that runs inside the image.
set -euxo pipefail

get() { python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())' "http://127.0.0.1:$1"; }

# Usage: exits STATUS COMMAND...
exits() {
  local status=0
  "${@:2}" || status=$?
  [ "$status" = "$1" ]
}

# Usage: start PORT COMMAND...
start() {
  "${@:2}" &
  daemon=$!
  for _ in $(seq 120); do
    get "$1/-/ready" 2>/dev/null && return
    kill -0 "$daemon"
    sleep 0.5
  done
  return 1
}

stop() {
  kill "$daemon"
  wait "$daemon"
}

as_shipped() {
  local healthy
  read -ra healthy <<<"$HEALTH_CHECK"
  [ "$(id -u)" = 10001 ]
  exits 1 command -v gcc pip curl
  ls /usr/lib/*/libibverbs/libmlx5-*.so
  grep -e --report_gbits <(ib_write_bw --help)

  gdrwatch export all /tmp/shipped
  exits 2 gdrwatch check --path.rootfs /tmp/shipped/examples/incident-node >/dev/null

  exits 1 "${healthy[@]}"
  start 9400 gdrwatch serve
  "${healthy[@]}"
  grep '^gdrwatch_state_up 1' <(get 9400/metrics)
  gdrwatch silence 1h --reason check
  stop
}

as_a_pod() {
  local command
  read -ra command <<<"$POD_COMMAND"
  # The container stands in for its own node.
  mount --rbind /proc /host/proc
  mount --rbind /sys /host/sys
  start 9401 "${command[@]}"
  grep -E '^gdrwatch_source_up' <(get 9401/metrics)
  grep '^gdrwatch_state_up 1' <(get 9401/metrics)
  grep -E 'NoNewPrivs:\s1' "/proc/$daemon/status"
  # CAP_SYS_PTRACE (19) stays, and CAP_SYS_ADMIN (21) goes.
  [ $((0x$(sed -n 's/^CapPrm:\s//p' "/proc/$daemon/status") >> 19 & 5)) = 1 ]
  gdrwatch silence 1h --reason check
  stop
}

with_cuda() {
  [ "$(command -v ib_write_bw)" = /usr/local/bin/ib_write_bw ]
  grep -e --use_cuda= <(LD_LIBRARY_PATH=/driver ib_write_bw --help)
}

"$1"
