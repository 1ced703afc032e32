#!/usr/bin/env bash
# Usage: [SUITE=trixie] [BASE_ROOT=FOLDER] [CUDA_HOME=FOLDER] check-image.sh
# Builds the Dockerfile with buildah on a base made by debootstrap, and runs the image. It needs root, and no
# container engine or registry. BASE_ROOT is a root that debootstrap made earlier. With CUDA_HOME, which must hold
# include/cuda.h and lib64/stubs/libcuda.so, it builds the CUDA variant too.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:/usr/sbin:/sbin"
export BUILDAH_ISOLATION=chroot  # needs no OCI runtime or cgroups

[ "$(id -u)" = 0 ] || { echo "This needs root." >&2 && exit 1; }
for program in buildah debootstrap jq; do
  command -v "$program" >/dev/null || scripts/apt-install.sh "$program"
done

work=$(mktemp -d "${TMPDIR:-/var/tmp}/gdrwatch-image.XXXXXX")
finish() {
  images rm --all >/dev/null || true
  umount "$work/store/overlay" 2>/dev/null || true
  rm -rf --one-file-system "$work"
}
trap finish EXIT

buildah=(buildah --root "$work/store" --runroot "$work/run")
images() { "${buildah[@]}" "$@"; }
step() { printf '\n== %s\n' "$*"; }

make_base() {
  local root=${BASE_ROOT:-$work/root} mirror suite container
  if [ -z "${BASE_ROOT:-}" ]; then
    # shellcheck disable=SC2016  # apt expands this
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed -n 1p)
    [ -n "$mirror" ] || { echo "apt knows no Debian mirror; run apt-get update." >&2 && exit 1; }
    suite=${SUITE:-$(sed -n 's/^ARG BASE=debian:\([a-z]*\).*/\1/p' Dockerfile)}
    debootstrap --variant=minbase --include=ca-certificates "$suite" "$root" "$mirror" >/dev/null
  fi
  container=$(images from scratch)
  images add --quiet "$container" "$root" /
  # Behind a proxy with an authority of its own, pip must trust what this machine trusts.
  images add --quiet "$container" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/builder.pem
  images config --env PIP_CERT=/etc/ssl/certs/builder.pem "$container"
  images run "$container" apt-get clean
  images commit --quiet "$container" base >/dev/null
  if [ -n "${CUDA_HOME:-}" ]; then
    images add --quiet "$container" "$CUDA_HOME/include/cuda.h" /usr/local/cuda/include/
    images add --quiet "$container" "$CUDA_HOME/lib64/stubs/libcuda.so" /usr/local/cuda/lib64/stubs/
    images commit --quiet "$container" cuda-base >/dev/null
  fi
}

# The OCI format has no health check.
build() { images build --format docker --pull-never --layers --build-arg BASE=localhost/base "$@" .; }

# Usage: inside CHECK [BUILDAH FLAG...]. Runs a function of image-checks.sh in a new container, which has only
# loopback and sees none of this machine's processes.
inside() {
  local check=$1 container
  shift
  step "$check"
  container=$(images from --pull-never "localhost/$image")
  unshare --net --pid --fork --mount-proc sh -c 'ip link set lo up && exec "$@"' sh \
    "${buildah[@]}" run --volume "$PWD/scripts/image-checks.sh:/checks:ro" "$@" "$container" -- bash /checks "$check"
}

step "the base"
make_base
image=gdrwatch
step "the image"
build --tag "$image"
images images "localhost/$image"
images inspect --type image "$image" | jq -e '.Docker.config | .Entrypoint + .Cmd == ["gdrwatch", "serve"]'
HEALTH_CHECK=$(images inspect --type image "$image" | jq -r '.Docker.config.Healthcheck.Test[1:] | join(" ")')

inside as_shipped --env "HEALTH_CHECK=$HEALTH_CHECK" --cap-drop ALL
# The DaemonSet's own command line, as near to a privileged pod as buildah goes.
pod=$(sed -n '/^ *command:/,/^ *securityContext:/s/^ *- //p' deploy/kubernetes/daemonset.yaml | xargs)
mkdir -p "$work/host"/{proc,sys,dev} "$work/state"
capabilities=$(setpriv --dump | sed -n 's/^Capability bounding set: //p' | sed -E 's/\w+/CAP_\U&/g')
inside as_a_pod --env "POD_COMMAND=$pod" --user 0:0 --cap-add "$capabilities" \
  --volume "$PWD/deploy/kubernetes:/etc/gdrwatch:ro" --volume "$work/state:/var/lib/gdrwatch" --volume "$work/host:/host"

if [ -n "${CUDA_HOME:-}" ]; then
  image=gdrwatch-cuda
  step "the CUDA image"
  build --tag "$image" --build-arg CUDA_BASE=localhost/cuda-base
  inside with_cuda --volume "$(realpath "$CUDA_HOME/lib64/stubs/libcuda.so"):/driver/libcuda.so.1:ro"
fi
step "passed"
