# Prints bench-mpi's tables in Markdown, from the files that measure leaves in
# the current directory. The variables "tests" and "configurations" list what
# was asked for. The exit status is 1 if any of that has no figures.

function first_line(file,    line) {
	return (getline line < file) > 0 ? line : ""
}

function remark(configuration, test, text) {
	remarks = remarks sprintf("- %s, %s%s.\n", name[configuration], test, text)
}

function load(configuration, test,    file, text) {
	file = configuration "." test
	while ((getline < file) > 0) {
		all[configuration, test, $1] = $2
		user[configuration, test, $1] = $3
	}
	if (!((configuration, test, size[1]) in all)) {
		text = first_line(file ".failed")
		remark(configuration, test, ", failed: " (text ? text : "the guest stopped first"))
		failed = 1
	} else if ((text = first_line(file ".note"))) {
		remark(configuration, test, ": " text)
	}
}

function bytes(count) {
	if (count >= 1048576)
		return count / 1048576 " MiB"
	return count >= 1024 ? count / 1024 " KiB" : count " B"
}

# rdmastor under the same MPI, if this is another transport and both were asked for.
function rival(configuration,    ours) {
	ours = configuration
	sub(/-.*/, "-rdmastor", ours)
	return ours != configuration && index(configurations, ours) ? ours : ""
}

function cell(figures, configuration, test, count,    theirs, ours) {
	theirs = figures[configuration, test, count]
	if (!theirs)
		return "failed"
	ours = figures[rival(configuration), test, count]
	return sprintf(theirs < 1e5 ? "%.2f" : "%.0f", theirs / 1000) \
		(ours ? sprintf(" (%.2f)", ours / theirs) : "")
}

function table(title, figures, test,    row, i, rule) {
	printf "\n%s:\n\n| Size |", title
	for (i = 1; i <= columns; i++) {
		printf " %s |", name[column[i]]
		rule = rule "---|"
	}
	print "\n|---|" rule
	for (row = 1; row <= sizes; row++) {
		printf "| %s |", bytes(size[row])
		for (i = 1; i <= columns; i++)
			printf " %s |", cell(figures, column[i], test, size[row])
		print ""
	}
}

BEGIN {
	name["openmpi-rdmastor"] = "Open MPI, rdmastor"
	name["openmpi-rxm"] = "Open MPI, `verbs;ofi_rxm`"
	name["mpich-rdmastor"] = "MPICH, rdmastor"
	name["mpich-rxm"] = "MPICH, `verbs;ofi_rxm`"
	name["mpich-ucx"] = "MPICH, UCX"
	sizes = split("1 64 1024 8192 16384 65536 1048576", size)
	columns = split(configurations, column)
	test_count = split(tests, chosen)
	for (t = 1; t <= test_count; t++)
		for (c = 1; c <= columns; c++)
			load(column[c], chosen[t])

	print "Thousands of instructions for one message, for both ranks together. In brackets is"
	print "rdmastor's cost under the same MPI, as a share of that figure."
	if (tests ~ /netpipe/)
		table("NetPIPE, one message at a time", all, "netpipe")
	if (tests ~ /rate/) {
		table("Message rate, up to 64 messages or 1 MiB at a time", all, "rate")
		table("Message rate, user space alone", user, "rate")
	}
	if (remarks)
		printf "\n%s", remarks
	exit failed
}
