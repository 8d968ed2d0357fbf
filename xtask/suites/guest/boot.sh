#!/bin/bash
# Sets the guest up, runs the commands, and powers it off. A command finds:
#   rxe0             a Soft-RoCE device on the link rdma0, 10.77.0.1
#   /mnt/nfs4/{a,b}  two NFS 4.2 clients of /mnt/export
#   /mnt/nfs3/{a,b}  two NFS 3 clients of it, mounted with nolock
#   /mnt/small       a file system of 1 MiB
set -e
trap 'busybox poweroff -f' EXIT
export PATH=/usr/sbin:/usr/bin HOME=/root

start_system() {
    mount -t proc proc /proc
    mount -t sysfs sysfs /sys
    mount -t devtmpfs dev /dev
    ln -s /proc/self/fd /dev/fd
    mount --mkdir -t devpts pts /dev/pts
    mount --mkdir -t tmpfs shm /dev/shm
    mount -t tmpfs run /run
    mount --mkdir -t tmpfs -o size=1m small /mnt/small
    busybox hostname guest
    ip link set lo up
}

start_rdma() {
    modprobe -a crc32_generic dummy rdma_ucm rdma_rxe
    ip link add rdma0 up type dummy
    ip address add 10.77.0.1/24 dev rdma0
    rdma link add rxe0 type rxe netdev rdma0
    ulimit -l unlimited
}

# Mounts that share a host name or a server address would be one client.
mount_client() {
    mkdir -p "/mnt/nfs4/$1" "/mnt/nfs3/$1"
    busybox hostname "$1"
    mount -t nfs -o vers=4.2,nosharecache "$2:/" "/mnt/nfs4/$1"
    mount -t nfs -o vers=3,nosharecache,nolock,proto=tcp "$2:/mnt/export" "/mnt/nfs3/$1"
}

start_nfs() {
    modprobe -a nfsd nfsv3 nfsv4
    mount --mkdir -t tmpfs export /mnt/export
    mount -t nfsd nfsd /proc/fs/nfsd
    mkdir -p /var/lib/nfs /run/rpcbind
    touch /var/lib/nfs/{etab,rmtab}
    id _rpc || echo '_rpc:x:64000:65534::/run/rpcbind:/usr/sbin/nologin' >>/etc/passwd
    [[ -e /etc/services ]] || printf 'sunrpc 111/%s portmapper\n' tcp udp >/etc/services
    [[ -e /etc/protocols ]] || printf 'tcp 6 TCP\nudp 17 UDP\n' >/etc/protocols
    rpcbind
    exportfs -i -o rw,fsid=0,insecure,no_root_squash,no_subtree_check 127.0.0.0/8:/mnt/export
    rpc.mountd
    rpc.nfsd --grace-time 10
    export -f mount_client
    unshare --uts bash -ec 'mount_client a 127.0.0.2'
    unshare --uts bash -ec 'mount_client b 127.0.0.3'
}

# run SECONDS FOLDER [NAME=VALUE...] PROGRAM [ARGUMENT...]
count=0
run() {
    local files=/.job/$((count++)) started=$SECONDS status=0
    timeout -k 10 "$1" env -C "${@:2}" </dev/null >"$files.stdout" 2>"$files.stderr" || status=$?
    echo "$status $((SECONDS - started))" >"$files.result"
}

start_system
start_rdma
start_nfs
# shellcheck source=/dev/null
source /.job/commands
