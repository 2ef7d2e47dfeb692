# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Takes rdmastor-regbench's counted output for the incumbent, which may be empty,
# and then for rdmastor. Prints both side by side, and how near each goal is.

function cell(table, key, format) {
	return key in table ? sprintf(format, table[key] / 1000) : "-"
}

function print_ranges(    i, name) {
	print "Thousands of instructions to register and let go:"
	printf "%-10s %10s %14s\n", "case", ARGV[2], ARGV[1]
	for (i = 1; i <= range_count; i++) {
		name = ranges[i]
		printf "%-10s %10s %14s\n", name, cell(ours, name, "%.2f"),
			cell(theirs, name, "%.2f")
	}
	print ""
}

# Leaves the automatic choice's worst ratio in worst, and its row in worst_row.
function print_lists(title, cost,    i, w, row, best, ratio) {
	print "Thousands of instructions to " title ":"
	printf "%-16s", "case       pages"
	for (w = 1; w <= way_count; w++)
		printf " %9s", ways[w]
	printf " %9s\n", "auto/best"
	worst = 0
	for (i = 1; i <= list_count; i++) {
		row = lists[i]
		best = 0
		printf "%s", row
		for (w = 1; w <= way_count; w++) {
			printf " %9s", cell(cost, row SUBSEP ways[w], "%.1f")
			if (ways[w] != "auto" && (row, ways[w]) in cost &&
			    (!best || cost[row, ways[w]] < best))
				best = cost[row, ways[w]]
		}
		ratio = cost[row, "auto"] / best
		printf " %9.3f\n", ratio
		if (ratio > worst) {
			worst = ratio
			worst_row = row
		}
	}
	sub(/ +/, " ", worst_row)
	print ""
}

function print_goal(text, ratio, limit) {
	printf "%s: %.4f; the goal of %g is %s\n", text, ratio, limit,
		(ratio <= limit ? "met" : "MISSED")
}

BEGIN { way_count = split("merge alias bounce chunks auto", ways) }
/^#/ { next }
FILENAME == ARGV[1] { theirs[$1] = $2; next }
NF == 2 { ranges[++range_count] = $1; ours[$1] = $2; next }
{
	row = sprintf("%-10s %5d", $1, $2)
	if ($3 == "auto")
		lists[++list_count] = row
	client[row, $3] = $4
	whole[row, $3] = $5
}

END {
	if (range_count)
		print_ranges()
	if (list_count) {
		print_lists("map and release", client)
		client_worst = worst
		client_row = worst_row
		print_lists("map, be read by the peer, and release", whole)
	}
	if ("hit" in ours && "verbs" in ours)
		print_goal("hit / verbs", ours["hit"] / ours["verbs"], 1 / 20)
	if ("hit-10000" in ours && "hit-10" in ours)
		print_goal("hit-10000 / hit-10", ours["hit-10000"] / ours["hit-10"], 2)
	if (list_count) {
		print_goal("auto / best, at worst (" worst_row ")", worst, 1.1)
		printf "the same, for the client alone (%s): %.4f\n", client_row, client_worst
	}
}
