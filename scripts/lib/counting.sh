# shellcheck shell=bash
# A guest that counts instructions. Load build.sh first.

: "${build_dir:?}"

# count_instructions VARIANT makes the guests that follow count, with the
# plug-in of that build. A nanosecond of their clock is then one instruction,
# and $RS_USER_COUNTER names the count of those in user space.
count_instructions() {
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
}
