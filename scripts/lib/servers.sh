# For use in the guest: Linux's NFS server and NVMe target, and its own clients.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

: "${RXE_ADDR:?}"
# NFS 4 walks down from the server's root, and the guest's own cannot be exported.
# So the NFS server's programs have a root of their own, with each export in it.
nfs_root=/run/nfs-root
nvme_ports=/sys/kernel/config/nvmet/ports
nvme_port=$nvme_ports/1
nvme_subsystems=/sys/kernel/config/nvmet/subsystems

in_nfs_server() {
	PATH=/opt/usr/sbin:/opt/sbin:/usr/sbin:/usr/bin chroot "$nfs_root" "$@"
}

make_nfs_root() {
	local folder

	/run/modprobe -a nfsd rpcrdma
	mount -t nfsd nfsd /proc/fs/nfsd
	mkdir "$nfs_root"
	mount -t tmpfs -o mode=755 root "$nfs_root"
	mkdir -p "$nfs_root"/{dev,etc,opt,proc,usr,run/{rpcbind,pipes,pids},var/lib/nfs}
	cp -P /bin /lib /lib64 "$nfs_root"
	ln -s /run "$nfs_root/var/run"
	for folder in /dev /etc /proc /usr; do
		mount --rbind "$folder" "$nfs_root$folder"
	done
	mount --bind "${RS_NFS_SERVER:?}" "$nfs_root/opt"
	mount -t rpc_pipefs pipes "$nfs_root/run/pipes"
	# The daemons want files and a user that only their installation makes.
	touch "$nfs_root"/var/lib/nfs/{etab,rmtab} "$nfs_root/run/versions"
	{ cat /etc/passwd && echo '_rpc:x:999:65534::/:/bin/false'; } >"$nfs_root/run/passwd"
	mount --bind "$nfs_root"/{run,etc}/passwd
}

# start_nfs_daemon COMMAND... A daemon forks once it is ready. It gets a PID
# namespace, whose first process is then the one to kill.
start_nfs_daemon() {
	local first

	# shellcheck disable=SC2016 # For the inner shell to expand.
	read -r first < <(in_nfs_server unshare --pid --fork bash -ec '
		read -r first _ </proc/self/stat; "$@" >&3 2>&3; echo "$first"; exec sleep infinity
		' - "$@" 3>&2 2>/dev/null &)
	echo "${first:?}" >"$nfs_root/run/pids/$1"
}

stop_nfs_daemons() {
	local file

	for file in "$nfs_root"/run/pids/*; do
		[[ -e $file ]] || continue
		kill -KILL "$(<"$file")"
		await test ! -e "/proc/$(<"$file")"
		rm "$file"
	done
}

# use_nfs_versions 3|4.1|all. With 4.1 there is no rpcbind and no MOUNT service,
# and all is 3, 4.1 and 4.2. A change keeps the exports and forgets the clients,
# so there is no grace period.
use_nfs_versions() {
	local -A switches=([3]='-V 3 -N 4' [4.1]='-N 3 -V 4.1 -N 4.0 -N 4.2' [all]='-V 3 -V 4.1 -V 4.2 -N 4.0')

	nfs_versions=$1
	[[ -d $nfs_root ]] || make_nfs_root
	[[ $(<"$nfs_root/run/versions") != "${switches[$1]:?}" ]] || return 0
	echo "${switches[$1]}" >"$nfs_root/run/versions"
	stop_nfsd
	stop_nfs_daemons
	rm -rf "$nfs_root/var/lib/nfs/clients"
	start_nfs_daemon nfsdcld --pipefsdir /run/pipes --storagedir /var/lib/nfs/clients
	if [[ $1 == 4.1 ]]; then
		start_nfs_daemon rpc.mountd -N 2 -N 3
	else
		start_nfs_daemon rpcbind
		start_nfs_daemon rpc.mountd --port 20048
	fi
	start_nfsd
} </dev/null >&2

# start_nfsd [CREDITS]. A lease lasts 10 s. So does the grace period, unless every
# client of the last run has reclaimed its state by then.
start_nfsd() {
	local versions

	echo "${1:-128}" >/proc/sys/sunrpc/svc_rdma/max_requests
	read -ra versions <"$nfs_root/run/versions"
	for _ in {1..10}; do
		in_nfs_server rpc.nfsd "${versions[@]}" --lease-time 10 --grace-time 10 --rdma=20049 4
		# The kernel gives nfsdcld a second to open this, and then tracks no clients.
		[[ ! -e $nfs_root/run/pipes/nfsd/cld ]] || return 0
		stop_nfsd
	done
	die "the NFS server does not track its clients"
}

stop_nfsd() {
	(($(</proc/fs/nfsd/threads) == 0)) || echo 0 >/proc/fs/nfsd/threads
}

restart_nfsd() {
	stop_nfsd
	start_nfsd "$@"
}

# serve_nfs FOLDER [SIZE [OPTIONS [CLIENTS]]] exports a new tmpfs. The server has
# version 3 alone, unless this shell has chosen otherwise.
serve_nfs() {
	local client options=${3:-rw,insecure,no_root_squash}

	use_nfs_versions "${nfs_versions:-3}"
	mkdir -p "$1" "$nfs_root$1"
	mount -t tmpfs -o "size=${2:-1g}" export "$1"
	mount --bind "$1" "$nfs_root$1"
	options+=,no_subtree_check,fsid=$(stat -c %d "$1")
	for client in ${4:-$RXE_ADDR $RXE_ADDR6}; do
		[[ $client != *:* ]] || client=[$client]
		in_nfs_server exportfs -i -o "$options" "$client:$1"
	done
}

# mount_nfs FOLDER MOUNT-POINT [3|4.1|4.2]
mount_nfs() {
	local version=${3:-3} options=mountproto=tcp,nolock

	[[ $version == 3 ]] || options=clientaddr=$RXE_ADDR
	/run/modprobe "nfsv${version%.*}"
	mkdir -p "$2"
	mount -i -t nfs "$RXE_ADDR:$1" "$2" -o "addr=$RXE_ADDR,vers=$version,proto=rdma,port=20049,$options"
}

# add_nvme_port NUMBER ADDRESS [SERVICE] makes it, or moves one that offers nothing.
add_nvme_port() {
	mkdir -p "$nvme_ports/$1"
	echo rdma >"$nvme_ports/$1/addr_trtype"
	echo ipv4 >"$nvme_ports/$1/addr_adrfam"
	echo "$2" >"$nvme_ports/$1/addr_traddr"
	echo "${3:-4420}" >"$nvme_ports/$1/addr_trsvcid"
}

start_nvme_target() {
	/run/modprobe -a configfs nvmet nvmet-rdma
	mount -t configfs config /sys/kernel/config
	add_nvme_port 1 "$RXE_ADDR"
}

# set_ana_state PORT optimized|non-optimized|inaccessible|persistent-loss|change
set_ana_state() {
	echo "$2" >"$nvme_ports/$1/ana_groups/1/ana_state"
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

# offer_nvme NQN [PORT]
offer_nvme() {
	ln -s "$nvme_subsystems/$1" "$nvme_ports/${2:-1}/subsystems/$1"
}

# withdraw_nvme NQN [PORT] ends its controllers there, and with the port's last
# subsystem the listener.
withdraw_nvme() {
	rm "$nvme_ports/${2:-1}/subsystems/$1"
}

# connect_nvme NQN [PORT] connects Linux's client, and prints namespace 1's device.
connect_nvme() {
	local device port=$nvme_ports/${2:-1}

	/run/modprobe nvme-rdma
	echo "transport=rdma,traddr=$(<"$port/addr_traddr"),trsvcid=$(<"$port/addr_trsvcid"),nqn=$1,nr_io_queues=1" \
		>/dev/nvme-fabrics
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

# make_tree FOLDER COUNT
make_tree() {
	/usr/bin/python3 -ISB "$source_dir/fabtests/compare/make_tree.py" "$@"
}

# describe_tree FOLDER prints all that a copy must keep, but for the content.
describe_tree() {
	find "$1" -printf '%P %y %m %U:%G %n %T@ %l ' \( -type f -printf '%s %b' -o -true \) -printf '\0' | sort -z
}

expect_same_trees() {
	diff -r --no-dereference "$1" "$2" || die "$1 and $2 differ"
	diff -a <(describe_tree "$1" | tr '\0' '\n') <(describe_tree "$2" | tr '\0' '\n') ||
		die "$1 and $2 differ in more than their content"
}
