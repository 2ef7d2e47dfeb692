# Runs fio, qemu-img and nbdcopy through the nbdkit plugin, and strikes faults in
# the midst of their work. lib.sh loads this.
#
# Each client has an nbdkit and a disk of its own. gate-filter.c holds it at set
# points, so none can finish before a fault, however the guests are scheduled.
#
# The disks are files in an ext4 image. A restart goes on from a copy of the image,
# and so loses whatever the servers had only in their page cache.

: "${server:?}"

nbd_nqn=nqn.2026-01.example:nbd
nbd_export=/run/nbd
nbd_image=$RS_TEST_SHARED/nbd.img
nbd_size=$(by_form 2097152 8388608)
# A client's disk is the file, or else the namespace, that has its number.
declare -A nbd_numbers=([fio]=1 [convert]=2 [compare]=3 [nbdcopy]=4)
nbd_clients=()

# These run on the second host.

make_nbd_disks() {
	local number

	mkdir /run/nbd-files
	for number in "${nbd_numbers[@]}"; do
		head -c "$nbd_size" /dev/urandom | tee /run/nbd-files/{nfs,nvme}"$number" >/dev/null
	done
	mkfs.ext4 -qF -b 4096 -E lazy_itable_init=0 -d /run/nbd-files "$nbd_image" $(((nbd_size * 10 + (8 << 20)) / 4096))
	sync "$nbd_image"
	rm -r /run/nbd-files
}

mount_nbd_disks() {
	/run/modprobe -a loop ext4 crc32c_generic
	mkdir -p "$nbd_export" "${nfs_root:?}$nbd_export"
	mount -o loop -t ext4 "$nbd_image" "$nbd_export"
	mount --bind "$nbd_export" "$nfs_root$nbd_export"
	# Linux's target fails a buffered read of a range that is only partly cached.
	cat "$nbd_export"/nvme* >/dev/null
}

# The subsystem has ports of its own, so that their listeners end with it.
export_nbd_disks() {
	local number subsystem=${nvme_subsystems:?}/$nbd_nqn

	mount_nbd_disks
	in_nfs_server exportfs -i -o rw,insecure,no_root_squash,no_subtree_check,fsid=9999 "192.0.2.1:$nbd_export"
	mkdir "$subsystem"
	echo 1 >"$subsystem/attr_allow_any_host"
	echo nbd >"$subsystem/attr_serial"
	for number in "${nbd_numbers[@]}"; do
		add_namespace "$nbd_nqn" "$number" "$nbd_export/nvme$number" "00000000-0000-4000-8000-00000000010$number"
	done
	add_nvme_port 2 "$server" 4421
	offer_nvme "$nbd_nqn" 2
}

enable_nbd_namespaces() {
	echo "$1" | tee "$nvme_subsystems/$nbd_nqn"/namespaces/*/enable >/dev/null
}

stop_nbd_servers() {
	stop_nfsd
	withdraw_nvme "$nbd_nqn" 2
	enable_nbd_namespaces 0
	cp "$nbd_image" "$nbd_image.kept"
	umount "$nfs_root$nbd_export" "$nbd_export"
	mv "$nbd_image.kept" "$nbd_image"
}

start_nbd_servers() {
	mount_nbd_disks
	enable_nbd_namespaces 1
	offer_nvme "$nbd_nqn" 2
	start_nfsd
}

# These run on the first.

# prepare_nbd NFS-VERSIONS
prepare_nbd() {
	on_second "set -e; use_nfs_versions $1
		[[ -d $nbd_export ]] || { make_nbd_disks; export_nbd_disks; }"
}

# allow SIXTEENTHS of the disk's size, for each client since its start.
allow() {
	echo $((nbd_size * $1 / 16)) >allowed
}

expect_running() {
	! has_ended "$1" || die "the job $1 has ended too soon"
}

is_held() {
	expect_running "$1"
	[[ -e $1.held && $(<"$1.held") == "$(<allowed)" ]]
}

# start_nbd_client nfs|nvme TOOL [URL-ARGUMENTS [NVME-PATHS]]
start_nbd_client() {
	local name=$1-$2 number=${nbd_numbers[$2]} command
	local uri="nbd+unix:///?socket=$PWD/$name.socket"
	local -A urls=([nfs]="nfs://$server$nbd_export/nfs$number?timeo=6000"
		[nvme]="nvme://${4:-$server:4421}/$nbd_nqn/$number?timeo=6000&keep-alive-tmo=$(by_form 3 5)")

	((${#nbd_clients[@]})) || allow 2
	nbd_clients+=("$name")
	rm -f "$name".{socket,held,raw}
	noise "$nbd_size" "$RANDOM" >"$name.raw"
	case $2 in
	fio)
		# It writes each byte once, and only then reads and verifies them all.
		command=(fio --name=random --ioengine=nbd --uri="$uri" --rw=randwrite --bsrange=512-32k
			--iodepth=16 --fsync=32 --randrepeat=0 --randseed="$RANDOM"
			--verify=crc32c --verify_fatal=1 --verify_state_save=0)
		;;
	convert) command=(qemu-img convert -n -W -f raw -O raw "$name.raw" "$uri") ;;
	compare)
		ln -sf "$(mktemp -u -p "$RS_TEST_SHARED")" "$name.raw"
		on_second "dd if=$nbd_export/$1$number of=$(readlink "$name.raw") bs=1M conv=fsync status=none"
		command=(qemu-img compare -f raw -F raw "$name.raw" "$uri")
		;;
	nbdcopy) command=(nbdcopy --flush --connections=2 --threads=2 "$name.raw" "$uri") ;;
	esac

	[[ $2 != convert ]] || command=(sh -c "${command[*]@Q} && qemu-img compare -f raw -F raw $name.raw '$uri'")
	# QEMU would move 2 MiB at a time, and so pass several gates at once.
	start_job "$name" nbdkit --unix "$PWD/$name.socket" \
		--filter=blocksize --filter="$RS_TEST_BUILD/.libs/nbdkit-gate-filter.so" \
		"${FI_PROVIDER_PATH%/*}/nbdkit/plugins/nbdkit-rdmastor-plugin.so" "${urls[$1]}${3:+&$3}" \
		maxdata=64k held="$name.held" --run "${command[*]@Q} && echo verified"
}

nbd_clients_are_held() {
	local name

	for name in "${nbd_clients[@]}"; do
		patience=600 await is_held "$name"
	done
}

# An endpoint prints its counters as it closes. In mid-work, only a loss closes one.
breaks_of() {
	grep -c 'rdmastor: counters ' "$1.log" || :
}

has_more_breaks() {
	expect_running "$1"
	(($(breaks_of "$1") > $2))
}

# strike FAULT takes a line of shell. The clients have a stretch to run as it
# strikes, and another once it has. It returns when each has lost a connection.
strike() {
	local name mark=$(($(<allowed) * 16 / nbd_size))
	local -A before

	nbd_clients_are_held
	for name in "${nbd_clients[@]}"; do
		before[$name]=$(breaks_of "$name")
	done
	echo "After $SECONDS s, at $mark/16 of the work: $1"
	allow $((mark + 3))
	eval "$1"
	allow $((mark + 5))
	for name in "${nbd_clients[@]}"; do
		patience=600 await has_more_breaks "$name" "${before[$name]}"
	done
}

# What was written is also compared on the server, without the plugin.
nbd_clients_succeed() {
	local name

	allow 1000
	for name in "${nbd_clients[@]}"; do
		patience=600 await has_ended "$name"
		sed -i '/rdmastor: counters /d' "$name.log"
	done
	for name in "${nbd_clients[@]}"; do
		job_ends "$name" 0 '^verified$'
		expect_no_line 'error: cannot '
		[[ $name == *-fio ]] || expect_stored "$name.raw" "$nbd_export/${name%-*}${nbd_numbers[${name#*-}]}"
	done
	nbd_clients=()
}
