# What the tests of two hosts share. They run on the first. Faults strike rdma0,
# or the interface in $link, while commands and mpirun's own traffic go over plain0.
#
# No step relies on a time having passed, since a guest may be starved for seconds.

source "$(dirname "${BASH_SOURCE[0]}")/../guest/lib.sh"

server=192.0.2.2
export=/run/export
nqn=nqn.2026-01.example:disk
disk=${RS_TEST_SHARED:?}/disk
url=nfs://$server$export
target=(-a "$server" -n "$nqn")
courier=${RS_TEST_BUILD:?}/rdmastor-courier
command_port=514
status_mark='exit status: '
broken='lost the connection to|has not answered'
link=rdma0
# shellcheck disable=SC2034 # The sections of the MPI check that verify messages.
message_sections=(sizes self probe mprobe ssend wildcards order cancel truncate collectives unexpected)
declare -A jobs

source "$(dirname "${BASH_SOURCE[0]}")/nbd.sh"

# Starting a program for each look would take most of the one emulated processor.
exec {silence}<> <(:)
sleep() {
	read -rt "$1" -u "$silence" || :
}

# on_second LINE runs a line of shell there, with this file loaded.
on_second() {
	local line

	{
		printf '%s\0' "$1" >&0
		while IFS= read -r line; do
			[[ $line != *"$status_mark"* ]] || return "${line##* }"
			echo "$line"
		done
		return 255
	} <>"/dev/tcp/198.51.100.2/$command_port"
}

on_both() {
	on_second "$1"
	eval "$1"
}

second_is_up() {
	on_second : 2>/dev/null || { sleep 1 && false; }
}

boot_second() {
	if [[ -e $RS_TEST_SHARED/is-off ]]; then
		rm "$RS_TEST_SHARED/is-off"
		: >"$RS_TEST_SHARED/power-on"
	fi
	patience=600 await second_is_up
}

# Whatever the test before this one has left, both hosts are up and well.
prepare_hosts() {
	trap 'stop_jobs' EXIT
	boot_second
	cable in
	on_both 'impair; stop_receivers; remove_rail'
}

# The provider takes a second port by default, so only some tests are given one.
add_rail() {
	ip address replace "203.0.113.${RXE_HOST:?}/24" dev rdma1
	ip link set rdma1 mtu 9000 up
	link=rdma1 impair
	rdma link add rxe1 type rxe netdev rdma1
}

remove_rail() {
	[[ ! -e /sys/class/infiniband/rxe1 ]] || rdma link delete rxe1
}

use_two_rails() {
	on_both add_rail
	link=rdma1 cable in
}

port_is() {
	[[ $(<"/sys/class/infiniband/${link/rdma/rxe}/ports/1/state") == *"$1" ]]
}

# cable in|out acts at this host's card. As behind a switch, the second host keeps
# its carrier.
cable() {
	local -A states=([in]=ACTIVE [out]=DOWN) carriers=([in]=on [out]=off)

	echo "$link ${carriers[$1]}" >"$RS_TEST_SHARED/set-link"
	await test ! -e "$RS_TEST_SHARED/set-link"
	await port_is "${states[$1]}"
}

# received DEVICE prints how many packets it has taken in.
received() {
	echo "$(<"/sys/class/infiniband/$1/ports/1/hw_counters/rcvd_pkts")"
}

# carries_all DEVICE IDLE-DEVICE watches both for a second.
carries_all() {
	local busy idle

	busy=$(received "$1") idle=$(received "$2")
	sleep 1
	(($(received "$1") > busy + 20 && $(received "$2") == idle))
}

kill_second() {
	echo "The second host dies."
	touch "$RS_TEST_SHARED"/{is-off,power-off}
	await test ! -e "$RS_TEST_SHARED/power-off"
}

all_dropped() {
	[[ $(tc -s qdisc show dev "$link") =~ dropped\ ([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

# impair [NETEM-OPTION...] acts on what this host sends, and counts afresh.
#
# The qdisc is changed in place. While one is added or deleted the kernel refuses
# packets, which Soft-RoCE may never get over; see docs/devices.md.
# shellcheck disable=SC2120 # The tests pass options.
impair() {
	all_dropped >"/run/dropped-before-$link" || echo 0 >"/run/dropped-before-$link"
	tc qdisc replace dev "$link" root handle 1: netem limit 100000 "$@"
}

cut_link() {
	on_both 'impair loss 100%'
}

mend_link() {
	on_both impair
}

spoil_link() {
	on_both 'impair loss 1% delay 1ms reorder 1%'
}

dropped() {
	echo $(($(all_dropped) - $(<"/run/dropped-before-$link")))
}

has_dropped() {
	(($(dropped) > 0))
}

expect_losses() {
	local here there

	here=$(dropped) there=$(on_second dropped)
	echo "The hosts dropped $here and $there packets."
	((here > 0 && there > 0)) || die "the link lost nothing in one direction"
}

# use_both_hosts RANKS-ON-EACH. With several, each rank must use shared memory too.
use_both_hosts() {
	(($1 == 1)) || use_transport both
	use_osc_rdma
	printf "%s slots=$1\n" host1 host2 >hosts
	export OMPI_MCA_plm_rsh_agent=$RS_TEST_DIR/remote-shell OMPI_MCA_oob_tcp_if_include=plain0
	# Neighbours in rank, which many checks pair, are then on different hosts.
	export OMPI_MCA_rmaps_base_mapping_policy=node
	# mpirun waits for a dead host until TCP gives up on it.
	echo 5 >/proc/sys/net/ipv4/tcp_retries2
	export OMPI_MCA_oob_tcp_keepalive_time=30
}

# start_job NAME COMMAND... leaves its output in NAME.log.
start_job() {
	echo "\$ ${*:2} &"
	rm -f "$1.log"
	FI_LOG_LEVEL=${FI_LOG_LEVEL:-warn} FI_LOG_PROV=rdmastor "${@:2}" &>"$1.log" &
	jobs[$1]=$!
}

# Prints the settings that a job takes along to the second host, as NAME=VALUE.
job_settings() {
	echo "FI_LOG_LEVEL=${FI_LOG_LEVEL:-warn} FI_LOG_PROV=rdmastor" \
		${FI_RDMASTOR_PEER_TIMEOUT:+"FI_RDMASTOR_PEER_TIMEOUT=$FI_RDMASTOR_PEER_TIMEOUT"} \
		${FI_RDMASTOR_RAILS:+"FI_RDMASTOR_RAILS=$FI_RDMASTOR_RAILS"}
}

has_ended() {
	! kill -0 "${jobs[$1]}" 2>/dev/null
}

# job_ends NAME STATUS PATTERN, where the status may be 'failure'.
job_ends() {
	local status=0

	patience=600 await has_ended "$1"
	wait "${jobs[$1]}" || status=$?
	unset "jobs[$1]"
	packets_before=${packets_at_start:?}
	echo "The job $1 ended with status $status:"
	sed '/^libfabric:.*::core:core:/d' "$1.log" | tee output
	[[ $status == "$2" || ($2 == failure && $status != 0) ]] || die "it should have been $2"
	expect_line "$3"
}

# Ends whatever the test has left running.
stop_jobs() {
	local name

	for name in "${!jobs[@]}"; do
		echo "The job $name had said:"
		tail -n 20 "$name.log"
		kill "${jobs[$name]}" 2>/dev/null || :
	done
	touch go
}

# has_said NAME PATTERN fails the test if the job has ended without.
has_said() {
	local is_over=false

	! has_ended "$1" || is_over=true
	[[ ! -e $1.log || ! $(<"$1.log") =~ $2 ]] || return 0
	! "$is_over" || die "the job $1 has ended, and has not said: $2"
	return 1
}

# start_mpi [SECTION] starts a job of messages, collectives and one-sided calls. It
# returns once that section has passed, or else a whole round: then the one-sided
# endpoints are connected too.
start_mpi() {
	local setting options=()

	use_both_hosts 1
	for setting in $(job_settings); do
		options+=(-x "$setting")
	done
	start_job mpi nice mpirun "${options[@]}" \
		rdmastor-mpi-check --quick --until "$PWD/finish" wildcards collectives fence
	patience=600 await has_said mpi "${1:-fence} +ok"
}

# Lets the job finish its round.
mpi_succeeds() {
	: >finish
	job_ends mpi 0 '^All checks passed on 2 ranks'
	expect_all_arrived 4
	expect_one_sided_traffic
	compare_counter rendezvous_sent -gt 0
}

mpi_fails() {
	job_ends mpi failure 'gave up on '
	expect_no_line 'rdmastor-mpi-check:|FAILED on rank|All checks passed'
}

expect_resumes() {
	expect_line 'lost the connection to .*: resuming it'
	expect_line 'resumed the connection to '
	compare_counter outages -gt 0
	compare_counter resumes -gt 0
}

# A courier is named after its type of endpoint, rdm or msg. Its sender is the job
# of that name, and runs here.
declare -A courier_ports=([rdm]=7000 [msg]=7001)

start_receiver() {
	start_job "$1-receiver" on_second "echo \$BASHPID >/run/$1.receiver
		exec env $(job_settings) $courier -e $1 receive $server ${courier_ports[$1]}"
	await has_said "$1-receiver" listening
}

# A failed test may leave some, which would hold their ports and devices.
stop_receivers() {
	local file

	for file in /run/*.receiver; do
		[[ ! -e $file ]] || { kill "$(<"$file")" 2>/dev/null || :; }
	done
	rm -f /run/*.receiver
}

# courier_is TYPE delivering|failing
courier_is() {
	has_said "$1" '.*(delivering|failing) from' && [[ ${BASH_REMATCH[1]} == "$2" ]]
}

# start_courier TYPE [OPTION...]
start_courier() {
	start_receiver "$1"
	start_job "$1" "$courier" -e "$@" send "$server" "${courier_ports[$1]}"
	await courier_is "$1" delivering
}

# courier_recovers TYPE leaves both ends' output for the expect_ functions.
courier_recovers() {
	await courier_is "$1" delivering
	kill -TERM "${jobs[$1]}"
	job_ends "$1" 0 '^sent '
	job_ends "$1-receiver" 0 '^verified '
	cat "$1.log" >>output
}

# courier_succeeds TYPE: every message has come, once and in order.
courier_succeeds() {
	courier_recovers "$1"
	expect_no_line '^failing|^a receive failed'
	expect_line "^verified $(sed -n 's/^sent //p' output)"
	compare_counter connections_failed -eq 0
	compare_counter rnr_errors -eq 0
}

# start_jobs [SECTION]
start_jobs() {
	start_courier rdm
	start_courier msg
	start_mpi "$@"
}

jobs_notice() {
	local name

	for name in mpi rdm msg; do
		await has_said "$name" 'lost the connection to'
	done
}

# jobs_succeed CHECK also has each of the three pass that check.
jobs_succeed() {
	local type

	for type in rdm msg; do
		courier_succeeds "$type"
		"$1"
	done
	mpi_succeeds
	"$1"
}

digest() {
	head -c "$1" "$2" | md5sum
}

# expect_stored FILE PATH-ON-SECOND
expect_stored() {
	local size

	size=$(stat -Lc %s "$1")
	[[ $(digest "$size" "$1") == "$(on_second "digest $size $2")" ]] ||
		die "$2 on the second host differs from $1"
}

# gate MARK passes half of the bytes on, and the rest once the file 'go' exists.
gate() {
	dd bs=$((copy_size / 2)) count=1 iflag=fullblock status=none
	: >"$1"
	until [[ -e go ]]; do sleep 0.5; done
	cat
}

# start_copies OPTION... leaves an upload and a download of each tool half done.
start_copies() {
	local name options=(--block 64k --depth 4 "$@")

	copies=(nfs-up nfs-down nvme-up nvme-down)
	copy_size=$(by_form 2097152 16777216)
	noise "$copy_size" "$RANDOM" >sent
	on_second "head -c $copy_size /dev/urandom | tee $export/down |
		dd of=$disk bs=1M seek=32 conv=notrunc,fsync status=none; rm -f $export/up"
	stored=$(on_second "digest $copy_size $export/down")
	mkfifo "${copies[@]}"
	for name in nfs nvme; do
		gate "$name-up.half" <sent >"$name-up" &
		{ gate "$name-down.half" <"$name-down" >"$name.got" && : >"$name.whole"; } &
	done
	unset FI_RDMASTOR_STATS
	start_job nfs-up rdmastor-nfs cp "${options[@]}" nfs-up "$url/up"
	start_job nfs-down rdmastor-nfs cp "${options[@]}" "$url/down" nfs-down
	start_job nvme-up rdmastor-nvme write "${target[@]}" "${options[@]}" \
		--length "$copy_size" nvme-up
	start_job nvme-down rdmastor-nvme read "${target[@]}" "${options[@]}" \
		--offset 32m --length "$copy_size" nvme-down
	export FI_RDMASTOR_STATS=1
	for name in "${copies[@]}"; do
		patience=600 await test -e "$name.half"
	done
}

resume_copies() {
	: >go
}

copies_notice() {
	local name

	for name in "${copies[@]}"; do
		await has_said "$name" "$broken"
	done
}

# copies_succeed nfs|nvme PATH-ON-SECOND
copies_succeed() {
	job_ends "$1-up" 0 '"bytes": '"$copy_size"
	job_ends "$1-down" 0 '"bytes": '"$copy_size"
	expect_stored sent "$2"
	await test -e "$1.whole"
	[[ $(md5sum <"$1.got") == "$stored" ]] || die "the $1 download is damaged"
}

# outlive_outage BREAK MEND takes a line of shell for each. The outage lasts until
# all have noticed it, and in the full form for 20 s.
outlive_outage() {
	local end

	start_copies --json --timeout 600
	start_jobs "$(by_form wildcards fence)"
	eval "$1"
	end=$((SECONDS + 20))
	resume_copies
	jobs_notice
	copies_notice
	[[ $RS_TEST_FORM == short ]] || await has_passed "$end"
	eval "$2"
	jobs_succeed expect_resumes
	copies_succeed nfs "$export/up"
	copies_succeed nvme "$disk"
}

has_passed() {
	((SECONDS > $1))
}
