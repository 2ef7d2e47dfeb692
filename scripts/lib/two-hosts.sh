# shellcheck shell=bash
# Two guests as two hosts. The tests run on the first, and work the second one's
# power switch through files. Load build.sh first.

: "${build_dir:?}" "${source_dir:?}"

# shellcheck source=scripts/lib/nfs-server.sh
source "$source_dir/scripts/lib/nfs-server.sh"

two_hosts_dir=$build_dir/two-hosts
# shellcheck disable=SC2034 # For the callers.
short_two_host_tests=(lossy-mpi lossy-storage cut crash)
# shellcheck disable=SC2034
two_host_tests=(lossy-mpi lossy-storage blink cut port-down crash reboot)

# boot_host NUMBER COMMAND... becomes that guest.
boot_host() {
	RXE_HOST=$1 RXE_CPUS=${RXE_CPUS:-1} RXE_MEM=${RXE_MEM:-2G} RXE_TIMEOUT=${RXE_TIMEOUT:-3600} \
		RXE_QEMU_ARGS="-pidfile $1.pid ${RXE_QEMU_ARGS:-}" \
		exec "$source_dir/scripts/rxe-run" "${@:2}"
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

# shellcheck disable=SC2317 # Reached through the trap.
stop_hosts() {
	kill ${first:+"$first"} ${second:+"$second"} 2>/dev/null || :
	wait
	rm -rf "$RXE_CABLES"
}

# run_two_hosts VARIANT short|full TEST... needs that build installed.
run_two_hosts() (
	fetch_nfs_server || exit
	rm -rf "$two_hosts_dir"
	mkdir -p "$two_hosts_dir" && cd "$two_hosts_dir" || exit
	use_provider
	# A socket's path has to be short.
	RXE_CABLES=$(mktemp -d) || exit
	export RXE_CABLES
	export RS_TEST_DIR=$source_dir/fabtests/hosts RS_TEST_SHARED=$PWD RS_TEST_FORM=$2
	export RS_TEST_BUILD=$build_dir/$1
	first='' second=''
	trap stop_hosts EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM

	say "booting two guests"
	boot_host 1 "$source_dir/fabtests/guest/run" "${@:3}" &
	first=$!
	: >power-on
	while kill -0 "$first" 2>/dev/null; do
		[[ ! -e power-off ]] || power_off
		[[ ! -e power-on || ! -S $RXE_CABLES/plain0 ]] || power_on
		sleep 0.2
	done
	status=0
	wait "$first" || status=$?
	first=
	exit "$status"
)
