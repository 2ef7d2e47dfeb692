# A cable within one guest. A device's traffic to itself never leaves it, so each
# end has a device of its own.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

near_end=203.0.113.129
far_end=203.0.113.130

# Processes that take both devices as rails could go round the cable.
lay_cable() {
	local end

	export FI_RDMASTOR_IFACE=any FI_RDMASTOR_RAILS=none
	ip link add end1 mtu 9000 type veth peer name end2 mtu 9000
	ip address add "$near_end/25" dev end1
	ip address add "$far_end/25" dev end2
	for end in 1 2; do
		echo 1 | tee "/proc/sys/net/ipv4/conf/end$end/"{accept_local,arp_ignore} >/dev/null
		ip link set "end$end" up
	done
}

# The qdiscs have to be in place by now; see docs/devices.md.
add_cable_devices() {
	rdma link add cable1 type rxe netdev end1
	rdma link add cable2 type rxe netdev end2
}

remove_cable() {
	rdma link delete cable1
	rdma link delete cable2
	ip link delete end1
}

# set_losses PERCENT-AT-END1 PERCENT-AT-END2
set_losses() {
	printf 'qdisc replace dev %s root handle 1: netem limit 100000 loss %s%%\n' \
		end1 "$1" end2 "$2" | tc -batch -
}

cable_packets() {
	echo "$(</sys/class/infiniband/cable1/ports/1/hw_counters/rcvd_pkts)"
}

# Cuts one direction or both for a second or two. The gaps are counted in packets,
# so that a slow guest gets on between cuts too.
keep_cutting() {
	local cuts=('100 0' '0 100' '100 100') due=2000

	while sleep 0.3; do
		(($(cable_packets) >= due)) || continue
		# shellcheck disable=SC2086 # Two words.
		set_losses ${cuts[RANDOM % 3]}
		sleep "1.$((RANDOM % 10))"
		set_losses 0 0
		due=$(($(cable_packets) + RANDOM))
	done
}

lay_soak_cable() {
	lay_cable
	set_losses 0 0
	add_cable_devices
}

# soak_with_cuts COMMAND... runs rdmastor-soak across that cable.
soak_with_cuts() {
	local cutter status=0

	keep_cutting &>/dev/null &
	cutter=$!
	# The device then gives up in half a second, so most cuts break connections.
	FI_RDMASTOR_ACK_TIMEOUT=60 "$@" -s "$near_end" --far "$far_end" || status=$?
	kill "$cutter" || die "the cable was not being cut"
	# These tell a handshake that was lost from one that was put off.
	((status == 0)) || grep -rv '^0$' /sys/class/infiniband/cable?/ports/1/cm_*
	return "$status"
}
