# Two guests as two hosts. The tests run on the first, which pulls its cables and
# works the second one's power switch through files. Load build.sh first.

: "${build_dir:?}" "${source_dir:?}"

two_hosts_dir=$build_dir/two-hosts
# shellcheck disable=SC2034 # For the callers.
short_two_host_tests=(lossy-mpi lossy-storage cut nbd-outages crash)

# boot_host NUMBER COMMAND... becomes that guest.
boot_host() {
	RXE_HOST=$1 RXE_CPUS=${RXE_CPUS:-1} RXE_MEM=${RXE_MEM:-2G} RXE_TIMEOUT=${RXE_TIMEOUT:-3600} \
		RXE_QEMU_ARGS="-pidfile $1.pid -monitor pipe:$1 ${RXE_QEMU_ARGS:-}" \
		in_guest . "${@:2}"
}

power_on() {
	rm -f power-on
	boot_host 2 "$RS_TEST_DIR/second-host" &>>second.log &
	second=$!
}

# The guest gets no chance to say goodbye.
power_off() {
	kill -KILL "$(<2.pid)"
	wait "$second" || :
	second=
	rm -f 2.pid power-off
}

# The request holds an interface of the first host, and "on" or "off".
set_link() {
	echo "set_link $(<set-link)" 1<>1.in
	rm set-link
}

# shellcheck disable=SC2317 # Reached through the trap.
stop_hosts() {
	kill ${first:+"$first"} ${second:+"$second"} 2>/dev/null || :
	wait
	rm -rf "$RXE_CABLES"
}

# boot_pair NAME VARIANT FORM [TEST...]
boot_pair() (
	(($# > 3)) || exit 0
	mkdir -p "$two_hosts_dir/$1" && cd "$two_hosts_dir/$1" || exit
	shift
	# A socket's path has to be short.
	RXE_CABLES=$(mktemp -d) || exit
	export RXE_CABLES
	export RS_TEST_DIR=$source_dir/fabtests/hosts RS_TEST_SHARED=$PWD RS_TEST_FORM=$2
	export RS_TEST_BUILD=$build_dir/$1
	first='' second=''
	trap stop_hosts EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM

	mkfifo {1,2}.{in,out}
	say "booting two guests"
	boot_host 1 "$source_dir/fabtests/guest/run" "${@:3}" &
	first=$!
	: >power-on
	while kill -0 "$first" 2>/dev/null; do
		[[ ! -e power-off ]] || power_off
		[[ ! -e power-on || ! -S $RXE_CABLES/plain0 ]] || power_on
		[[ ! -s set-link ]] || set_link
		sleep 0.2
	done
	status=0
	wait "$first" || status=$?
	first=
	exit "$status"
)

# run_two_hosts VARIANT short|full TEST... needs that build installed.
#
# After a loss, Linux 6.12's Soft-RoCE breaks the READs of Linux's own servers; see
# docs/devices.md. So lossy-storage gets Debian 12's own kernel, 6.1.
run_two_hosts() {
	local name lossy=() others=() status=0

	for name in "${@:3}"; do
		if [[ $name == lossy-storage ]]; then lossy+=("$name"); else others+=("$name"); fi
	done
	rm -rf "$two_hosts_dir"
	RXE_KERNEL=${RXE_KERNEL:-linux-image-amd64} boot_pair lossy "$1" "$2" "${lossy[@]}" || status=1
	boot_pair outages "$1" "$2" "${others[@]}" || status=1
	return "$status"
}
