#!/busybox sh
# shellcheck shell=dash
# The guest's first process. Its root is the unpacked packages over the host's files, with changes in memory.
set -e
/busybox mkdir -p /bin /host /tree /changes /merged
/busybox --install -s /bin
for module in /*.ko; do insmod "$module"; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 tree /tree
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/tree:/host,upperdir=/changes/upper,workdir=/changes/work root /merged
mkdir /merged/.job
mount -t 9p -o trans=virtio job /merged/.job
exec switch_root /merged /bin/bash /.job/boot.sh
