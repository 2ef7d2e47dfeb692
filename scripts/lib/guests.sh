# Boots the guests of the tests and benchmarks. build.sh loads this.

: "${build_dir:?}" "${source_dir:?}"

# in_guest FOLDER COMMAND... becomes a guest that works in the folder, and uses
# the installed provider. Each process would spend its start on the verbs
# provider's search through 1,024 GIDs, unless that is given an interface.
# Guests are there to run verbs, so neighbours go through the device too.
in_guest() {
	mkdir -p "$1" && cd "$1" || exit
	use_provider
	FI_RDMASTOR_SHM=0 FI_VERBS_IFACE=rdma0 exec "$source_dir/scripts/rxe-run" "${@:2}"
}

# count_in_guest VARIANT FOLDER COMMAND... runs a guest that counts, with that
# build's plug-in. A nanosecond of its clock is one instruction, and
# $RS_USER_COUNTER names the count of those in user space.
count_in_guest() (
	local slot=10 count=$build_dir/$1/user-count
	local plugin=$build_dir/$1/.libs/user-counter.so

	truncate -s 4k "$count"
	export RXE_CPUS=1 RS_USER_COUNTER=/sys/bus/pci/devices/0000:00:$slot.0/resource2
	export RXE_QEMU_ARGS="-icount shift=0,sleep=off \
		-plugin ${plugin//,/,,},count=${count//,/,,} \
		-object memory-backend-file,id=count,size=4k,share=on,mem-path=${count//,/,,} \
		-device ivshmem-plain,memdev=count,addr=$slot ${RXE_QEMU_ARGS:-}"
	# The default queues of verbs;ofi_rxm are too large for Soft-RoCE.
	export FI_UNIVERSE_SIZE=64
	# This keeps UCX on the device. RC needs UD to set up its connections.
	export UCX_TLS=rc_verbs,ud_verbs:aux UCX_NET_DEVICES=rxe0:1 UCX_LOG_FILE=stderr
	say "measuring in the guest"
	# Debian's libfabric links a library that would turn a crash into status 1.
	in_guest "$2" env IPATH_NO_BACKTRACE=1 "${@:3}"
)

# run_cost_gate VARIANT [--renew] holds that build, which must be installed, to
# the baseline. The count includes libc, libfabric and rdma-core, so the
# toolchain's name includes the system's release.
run_cost_gate() (
	local gate=$source_dir/fabtests/compare results=$build_dir/bench/gate.jsonl toolchain

	# shellcheck source=/dev/null
	toolchain=$(source /etc/os-release &&
		make_variable "$1" "$ID ${VERSION_ID:-}, \$(CC) \$\$(\$(CC) -dumpversion), \$(CFLAGS)")
	unset "${!FI_@}"
	rm -f "$results"
	RXE_TIMEOUT=${RXE_TIMEOUT:-600} count_in_guest "$1" "${results%/*}" "$gate/measure" all all all gate
	python3 -B "$gate/gate.py" "${@:2}" "$toolchain" "$results" "$gate/baseline.json"
)

# The programs that start Linux's NFS server in the guest are only unpacked,
# since installing them would start servers on this machine.
fetch_nfs_server() {
	export RS_NFS_SERVER=$build_dir/nfs-server

	need_packages acl attr libblkid1 libcap2 libevent-core-2.1-7 libsqlite3-0 libsystemd0 libuuid1 libwrap0 netbase
	[[ -d $RS_NFS_SERVER ]] || unpack_packages "$RS_NFS_SERVER" nfs-kernel-server rpcbind
}
