# What the tests of two hosts share. They run on the first. Faults strike rdma0,
# while commands and mpirun's own traffic go over plain0.
#
# No step waits for a time to pass, since a guest may be starved for seconds.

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
# shellcheck disable=SC2034 # The sections of the MPI check that verify messages.
message_sections=(sizes self probe mprobe ssend wildcards order cancel truncate collectives unexpected)
declare -A jobs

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

# Whatever the test before this one has left, both hosts are up and well.
prepare_hosts() {
	trap 'stop_jobs' EXIT
	if [[ -e $RS_TEST_SHARED/is-off ]]; then
		rm "$RS_TEST_SHARED/is-off"
		: >"$RS_TEST_SHARED/power-on"
	fi
	patience=600 await second_is_up
	cable in
	on_both impair
}

port_is() {
	[[ $(</sys/class/infiniband/rxe0/ports/1/state) == *"$1" ]]
}

# cable in|out
cable() {
	local -A states=([in]=ACTIVE [out]=DOWN)

	: >"$RS_TEST_SHARED/cable-$1"
	await test ! -e "$RS_TEST_SHARED/cable-$1"
	await port_is "${states[$1]}"
}

kill_second() {
	echo "The second host dies."
	touch "$RS_TEST_SHARED"/{is-off,power-off}
	await test ! -e "$RS_TEST_SHARED/power-off"
}

all_dropped() {
	[[ $(tc -s qdisc show dev rdma0) =~ dropped\ ([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

# impair [NETEM-OPTION...] acts on what this host sends, and counts afresh.
#
# The qdisc is changed in place. While one is added or deleted the kernel refuses
# packets, which Soft-RoCE may never get over; see docs/devices.md.
impair() {
	all_dropped >/run/dropped-before
	tc qdisc replace dev rdma0 root handle 1: netem limit 100000 "$@"
}

spoil_link() {
	on_both 'impair loss 1% delay 1ms reorder 1%'
}

dropped() {
	echo $(($(all_dropped) - $(</run/dropped-before)))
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
	FI_LOG_LEVEL=warn FI_LOG_PROV=rdmastor "${@:2}" &>"$1.log" &
	jobs[$1]=$!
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

# Only a test that has failed leaves any.
stop_jobs() {
	local name

	for name in "${!jobs[@]}"; do
		echo "The job $name had said:"
		tail -n 20 "$name.log"
		kill "${jobs[$name]}" 2>/dev/null || :
	done
	touch go
}

has_said() {
	[[ -e $1.log && $(<"$1.log") =~ $2 ]]
}

# start_mpi ROUNDS returns once the job is under way.
start_mpi() {
	use_both_hosts 1
	start_job mpi nice mpirun -x FI_LOG_LEVEL -x FI_LOG_PROV \
		rdmastor-mpi-check --quick --rounds "$1" self collectives fence
	patience=600 await has_said mpi 'self +ok'
}

mpi_fails() {
	job_ends mpi failure "$broken"
	expect_no_line 'rdmastor-mpi-check:|All checks passed'
}

start_receiver() {
	start_job receiver on_second "$courier receive $server 7000"
	await has_said receiver listening
}

courier_is() {
	has_said sender '.*(delivering|failing) from' && [[ ${BASH_REMATCH[1]} == "$1" ]]
}

start_courier() {
	start_receiver
	start_job sender "$courier" send "$server" 7000
	await courier_is delivering
}

courier_recovers() {
	await courier_is delivering
	kill -TERM "${jobs[sender]}"
	job_ends sender 0 '^sent '
	job_ends receiver 0 '^verified '
}

digest() {
	head -c "$1" "$2" | md5sum
}

# expect_stored FILE PATH-ON-SECOND
expect_stored() {
	local size

	size=$(stat -c %s "$1")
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

# outlive_outage BREAK MEND takes a line of shell for each.
outlive_outage() {
	start_copies --json --timeout 600
	start_courier
	start_mpi 1000000
	eval "$1"
	resume_copies
	mpi_fails
	copies_notice
	await courier_is failing
	eval "$2"
	courier_recovers
	copies_succeed nfs "$export/up"
	copies_succeed nvme "$disk"
	[[ $RS_TEST_FORM == short ]] || mpi_passes 2 4 mpirun rdmastor-mpi-check --quick collectives
}
