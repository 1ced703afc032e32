#!/usr/bin/busybox sh
# The guest's first process. When it ends the kernel panics, and QEMU exits.
set -e
export PATH=/opt/gdrwatch/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
chmod 1777 /dev/shm /tmp
for module in /usr/lib/modules/*; do
  insmod "$module"
  rm "$module"
done
ulimit -l unlimited
# Not exec: this shell stays to reap orphans.
python -P -m agent
exit
