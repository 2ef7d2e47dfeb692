# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Takes the runs of measure. Prints a table for each protocol, with each way's
# throughput and client cost, and how "auto" compares with the others.

function remember(list, counts, group, item) {
	if (!((group, item) in seen))
		list[group, ++counts[group]] = item
	seen[group, item]
}

function ratio(ours, theirs) {
	return ours && theirs ? sprintf("%.2f", ours / theirs) : "-"
}

function print_row(protocol, row,    w, way, best, mbps) {
	printf "%s", row
	for (w = 1; w <= way_count[protocol]; w++) {
		way = ways[protocol, w]
		mbps = rate[protocol, row, way]
		printf " %7.1f %6.0f", mbps, cost[protocol, row, way]
		if (way != "auto" && way != "linux" && mbps > best)
			best = mbps
	}
	mbps = rate[protocol, row, "auto"]
	printf " %9s %10s\n", ratio(mbps, best), ratio(mbps, rate[protocol, row, "linux"])
}

function print_table(protocol,    i, operation, operations) {
	printf "%s: MB/s, and thousands of the client's instructions for a request\n", protocol
	printf "%-5s %4s %5s", "", "KiB", "depth"
	for (i = 1; i <= way_count[protocol]; i++)
		printf " %14s", ways[protocol, i]
	printf " %9s %10s\n", "auto/best", "auto/linux"
	split("read write", operations)
	for (operation = 1; operation <= 2; operation++)
		for (i = 1; i <= row_count[protocol]; i++)
			if (index(rows[protocol, i], operations[operation]))
				print_row(protocol, rows[protocol, i])
	print ""
}

{
	row = sprintf("%-5s %4d %5d", $3, $4 / 1024, $5)
	remember(protocols, protocol_count, "", $1)
	remember(ways, way_count, $1, $2)
	remember(rows, row_count, $1, row)
	rate[$1, row, $2] = $6
	cost[$1, row, $2] = $7
}

END {
	for (p = 1; p <= protocol_count[""]; p++)
		print_table(protocols["", p])
}
