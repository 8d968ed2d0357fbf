#!/bin/bash
# Runs a command in a mount namespace whose sysfs lists one RDMA device, with its port in this state.
#   with_device.sh STATE COMMAND...
set -e
if [[ $1 != --inside ]]; then
    exec unshare --map-root-user --mount bash "$0" --inside "$@"
fi
mount -t tmpfs classes /sys/class
mkdir -p /sys/class/infiniband/card0/ports/1
echo "$2" >/sys/class/infiniband/card0/ports/1/state
exec "${@:3}"
