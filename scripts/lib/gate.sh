# shellcheck shell=bash
# Holds the user-space instructions of a small message to a committed baseline.
# Load build.sh first.

: "${build_dir:?}" "${source_dir:?}"

# shellcheck source=scripts/lib/counting.sh
source "$source_dir/scripts/lib/counting.sh"

# shellcheck disable=SC2034 # The status where the baseline is for another toolchain.
gate_left_out=77

# The count includes libc, libfabric and rdma-core, which the release stands for.
describe_toolchain() {
	local release

	# shellcheck source=/dev/null
	release=$(source /etc/os-release && echo "$ID ${VERSION_ID:-}")
	# shellcheck disable=SC2016 # For make to expand.
	make -s -C "$build_dir/$1" --no-print-directory describe --eval \
		"describe: ; @echo $release,"' $(CC) $$($(CC) -dumpversion), $(CFLAGS)'
}

# run_cost_gate VARIANT [--renew] measures that build, which must be installed.
run_cost_gate() (
	local gate=$source_dir/fabtests/compare

	unset "${!FI_@}"
	use_provider
	count_instructions "$1"
	mkdir -p "$build_dir/bench" && cd "$build_dir/bench" || exit
	# shellcheck disable=SC2016 # For the guest's shell to expand.
	FI_VERBS_IFACE=rdma0 RXE_TIMEOUT=${RXE_TIMEOUT:-600} "$source_dir/scripts/rxe-run" bash -ec '
		for name in single stream; do
			sleep 1
			rdmastor-bench --one-thread --json -s "$RXE_ADDR" --case "$name" -I 2048
		done' >gate.jsonl || exit
	python3 -B "$gate/gate.py" "${@:2}" "$(describe_toolchain "$1")" gate.jsonl "$gate/baseline.json"
)
