# For use in the guest: Linux's NFS server and NVMe target, and its own clients.

: "${RXE_ADDR:?}"
nvme_port=/sys/kernel/config/nvmet/ports/1
nvme_subsystems=/sys/kernel/config/nvmet/subsystems

in_nfs_server() {
	PATH=${RS_NFS_SERVER:?}/usr/sbin:$RS_NFS_SERVER/sbin:$PATH "$@"
}

# start_nfsd [CREDITS]
start_nfsd() {
	echo "${1:-128}" >/proc/sys/sunrpc/svc_rdma/max_requests
	in_nfs_server rpc.nfsd -N 4 --rdma=20049 4
}

stop_nfsd() {
	in_nfs_server rpc.nfsd 0
}

start_nfs_daemons() {
	/run/modprobe -a nfsd rpcrdma
	mount -t nfsd nfsd /proc/fs/nfsd
	# The daemons want a folder and a user that only their installation makes.
	mkdir -p /run/rpcbind /run/var-lib/nfs
	touch /run/var-lib/nfs/{etab,rmtab}
	mount -t overlay -o lowerdir=/run/var-lib:/var/lib state /var/lib
	mount --bind /run/var-lib/nfs /var/lib/nfs
	{ cat /etc/passwd && echo '_rpc:x:999:65534::/:/bin/false'; } >/run/passwd
	mount --bind /run/passwd /etc/passwd
	in_nfs_server rpcbind
	in_nfs_server rpc.mountd -N 4 --port 20048
	start_nfsd 128
} </dev/null >&2

# serve_nfs FOLDER [SIZE [OPTIONS [CLIENTS]]] exports a new tmpfs.
serve_nfs() {
	local client options=${3:-rw,insecure,no_root_squash}

	[[ -e /proc/fs/nfsd/threads ]] || start_nfs_daemons
	mkdir -p "$1"
	mount -t tmpfs -o "size=${2:-1g}" export "$1"
	options+=,no_subtree_check,fsid=$(stat -c %d "$1")
	for client in ${4:-$RXE_ADDR $RXE_ADDR6}; do
		[[ $client != *:* ]] || client=[$client]
		in_nfs_server exportfs -i -o "$options" "$client:$1"
	done
}

# mount_nfs FOLDER MOUNT-POINT
mount_nfs() {
	/run/modprobe nfsv3
	mkdir -p "$2"
	mount -i -t nfs "$RXE_ADDR:$1" "$2" \
		-o "addr=$RXE_ADDR,vers=3,proto=rdma,port=20049,mountproto=tcp,nolock"
}

start_nvme_target() {
	/run/modprobe -a configfs nvmet nvmet-rdma
	mount -t configfs config /sys/kernel/config
	mkdir "$nvme_port"
	echo rdma >"$nvme_port/addr_trtype"
	echo ipv4 >"$nvme_port/addr_adrfam"
	echo "$RXE_ADDR" >"$nvme_port/addr_traddr"
	echo 4420 >"$nvme_port/addr_trsvcid"
}

# add_namespace NQN NUMBER FILE [UUID]
add_namespace() {
	local namespace=$nvme_subsystems/$1/namespaces/$2

	mkdir "$namespace"
	echo 1 >"$namespace/buffered_io"
	printf %s "$3" >"$namespace/device_path"
	[[ ! ${4:-} ]] || echo "$4" >"$namespace/device_uuid"
	echo 1 >"$namespace/enable"
}

# serve_nvme NQN FILE [UUID] makes the file namespace 1 of a new subsystem. With
# a UUID it is the same disk in every boot.
serve_nvme() {
	[[ -d $nvme_port ]] || start_nvme_target
	mkdir "$nvme_subsystems/$1"
	echo 1 >"$nvme_subsystems/$1/attr_allow_any_host"
	[[ ! ${3:-} ]] || echo "${3##*-}" >"$nvme_subsystems/$1/attr_serial"
	add_namespace "$1" 1 "${@:2}"
	offer_nvme "$1"
}

offer_nvme() {
	ln -s "$nvme_subsystems/$1" "$nvme_port/subsystems/$1"
}

# Its controllers end, and with the last subsystem so does the listener.
withdraw_nvme() {
	rm "$nvme_port/subsystems/$1"
}

# connect_nvme NQN connects Linux's client, and prints namespace 1's device.
connect_nvme() {
	local device

	/run/modprobe nvme-rdma
	echo "transport=rdma,traddr=$RXE_ADDR,trsvcid=4420,nqn=$1,nr_io_queues=1" >/dev/nvme-fabrics
	for _ in {1..100}; do
		# Devices are numbered in the order in which they are found.
		for device in /dev/nvme*n*; do
			grep -qsx 1 "/sys/block/${device##*/}/nsid" && echo "$device" && return
		done
		sleep 0.1
	done
	return 1
}

disconnect_nvme() {
	echo 1 | tee /sys/class/nvme/nvme*/delete_controller >/dev/null
}
