# An InfiniBand subnet on ibsim, which the real OpenSM manages. It needs no
# device, no root and no network.

# shellcheck disable=SC2034 # Read by the scripts that start a subnet.
subnet_packages=(opensm ibsim-utils infiniband-diags)
hosts_per_leaf=32

host_gid() {
	printf 'fe80::10:%x\n' $((2 * $1 + 1))
}

# The hosts hang from leaf switches, and those from one spine.
describe_subnet() {
	awk -v hosts="$1" -v width="$hosts_per_leaf" 'BEGIN {
		for (host = 0; host < hosts; host++) {
			leaf = int(host / width)
			port = host % width + 1
			printf "Hca 1 \"H%d\"\n[1] \"L%d\"[%d]\n\n", host, leaf, port
			links[leaf] = links[leaf] sprintf("[%d] \"H%d\"[1]\n", port, host)
		}
		for (i = 0; i <= leaf; i++) {
			printf "Switch 36 \"L%d\"\n%s[36] \"spine\"[%d]\n\n", i, links[i], i + 1
			spine = spine sprintf("[%d] \"L%d\"[36]\n", i + 1, i)
		}
		printf "Switch 36 \"spine\"\n%s", spine
	}'
}

# Runs a program that reaches the subnet through libibumad.
on_subnet() {
	LD_PRELOAD=$umad2sim "$@"
}

# has_logged NAME PATTERN [COUNT]
has_logged() {
	(($(grep -c -- "$2" "$subnet_dir/$1.log") >= ${3:-1}))
}

# set_policy SETTING... needs an "sl", and takes effect at the next start or reload.
set_policy() {
	printf '%s\n' qos-levels qos-level 'name: DEFAULT' "$@" end-qos-level end-qos-levels \
		>"$subnet_dir/policy"
}

start_manager() {
	: >"$subnet_dir/opensm.log"
	env -C "$subnet_dir" LD_PRELOAD="$umad2sim" OSM_TMP_DIR=. OSM_CACHE_DIR=. \
		opensm --config opensm.conf &>"$subnet_dir/opensm-output.log" &
	manager=$!
	await has_logged opensm 'SUBNET UP'
}

reload_manager() {
	local sweeps

	sweeps=$(grep -c 'SUBNET UP' "$subnet_dir/opensm.log")
	kill -HUP "$manager"
	await has_logged opensm 'SUBNET UP' $((sweeps + 1))
}

end_process() {
	{ kill -KILL "$1" && wait "$1"; } 2>/dev/null || :
}

# How many path queries the manager has received since its start.
count_queries() {
	grep -c 'Unicast destination requested' "$subnet_dir/opensm.log" || :
}

stop_subnet() {
	[[ ! ${manager:-} ]] || end_process "$manager"
	[[ ! ${simulator:-} ]] || end_process "$simulator"
	rm -rf "$subnet_dir" "$FI_RDMASTOR_PATH_DIR"
}

# start_subnet HOSTS. It ends with the shell, and so does its path cache.
start_subnet() {
	umad2sim=$(dpkg -L libumad2sim0 | grep '/libumad2sim\.so$')
	subnet_dir=$(mktemp -d)
	FI_RDMASTOR_PATH_DIR=$(mktemp -d -p /dev/shm)
	export FI_RDMASTOR_PATH_DIR IBSIM_SOCKNAME=rdmastor$$ SIM_HOST=H0
	trap stop_subnet EXIT

	describe_subnet "$1" >"$subnet_dir/topology"
	set_policy 'sl: 0'
	echo 'osm_sa_path_record.c 0x0b' >"$subnet_dir/modules"
	printf '%s\n' 'log_file opensm.log' 'force_log_flush TRUE' 'per_module_logging_file modules' \
		'qos TRUE' 'qos_policy_file policy' >"$subnet_dir/opensm.conf"
	: >"$subnet_dir/ibsim.log"
	stdbuf -oL ibsim -s -n -N 4096 -S 256 -P 16384 "$subnet_dir/topology" &>"$subnet_dir/ibsim.log" &
	simulator=$!
	await has_logged ibsim 'simulator ready'
	start_manager
}
