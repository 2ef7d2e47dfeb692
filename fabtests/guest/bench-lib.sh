# shellcheck shell=bash
# What the tests of rdmastor-bench share.

expect_every_bench_case() {
	local name

	for name in single stream reverse medium large pingpong duplex write read register \
		atomic fetch depth fanin connect memory idle; do
		expect_line "^$name +[0-9]+ +[0-9]+ +[1-9]"
	done
}
