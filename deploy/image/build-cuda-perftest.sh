#!/bin/sh
# Usage: build-cuda-perftest.sh FOLDER
# Builds the distribution's release of perftest with CUDA, so that it fits the RDMA libraries in the final image.
set -eu
cuda=/usr/local/cuda

if [ ! -f "$cuda/include/cuda.h" ]; then
  echo "CUDA_BASE has no $cuda/include/cuda.h: name a CUDA \"devel\" image." >&2
  exit 1
fi

for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list.d/ubuntu.sources; do
  [ ! -f "$file" ] || sed -i -e 's/^Types: deb$/& deb-src/' -e '/^deb /{p;s/^deb /deb-src /;}' "$file"
done
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get build-dep -y --no-install-recommends perftest
cd "$(mktemp -d)"
apt-get source --tar-only perftest
tar --extract --strip-components=1 --no-same-owner --file perftest_*.orig.tar.*

# The real libcuda comes from the node's driver when the container starts.
export LIBRARY_PATH="$cuda/lib64/stubs"
./autogen.sh
./configure CUDA_H_PATH="$cuda/include/cuda.h"
make -j "$(nproc)" ib_write_bw
grep -q -e '--use_cuda=' ib_write_bw || { echo "perftest was built without CUDA." >&2 && exit 1; }
install -s ib_write_bw "$1"
