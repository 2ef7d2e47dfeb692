# Checks the provider's layering. Run it in prov/rdmastor/src, on FOLDER/FILE.
# It prints "CALLER CALLEE" for each call between modules, a module being a .c
# file with its header, for tsort to find circles in.
BEGIN {
	count = split("base stat hw mr path core rc shm proto fi", folders)
	for (i = 1; i <= count; i++)
		level[folders[i]] = i
}

function complain(text) {
	printf "prov/rdmastor/src/%s:%d: %s\n", FILENAME, FNR, text >"/dev/stderr"
	failed = 1
}

# Leaves the code: comments and messages may name anything.
function without_prose(line,    code) {
	while (line != "") {
		if (in_comment) {
			if (!match(line, /\*\//))
				return code
			in_comment = 0
		} else if (match(line, /\/\*|\/\/.*|"([^"\\]|\\.)*"|'([^'\\]|\\.)'/)) {
			code = code substr(line, 1, RSTART - 1) " "
			in_comment = substr(line, RSTART, 2) == "/*"
		} else {
			return code line
		}
		line = substr(line, RSTART + RLENGTH)
	}
	return code
}

FNR == 1 {
	folder = module = FILENAME
	sub(/\/.*/, "", folder)
	sub(/\..$/, "", module)
	is_neutral = folder ~ /^(core|shm|proto|fi)$/
	if (!(folder in level))
		complain("this file is in no layer")
}

/^#[ \t]*include[ \t]*["<]/ {
	split($0, parts, /["<>]/)
	header = target = parts[2]
	sub(/\/.*/, "", target)
	if (header ~ /\.\./ || (/"/ && !(target in level) && header != "config.h"))
		complain("write the include as \"FOLDER/FILE.h\"")
	else if (target in level && folder in level && level[target] > level[folder])
		complain(folder "/ may not include " target "/, which is above it")
	else if (folder == "proto" && target ~ /^(hw|path|rc|shm)$/)
		complain("proto/ reaches transports through core/transport.h alone")
	else if (folder == "shm" && target ~ /^(hw|path|rc)$/)
		complain("shm/ needs no device, and may not include " target "/")
	else if (is_neutral && header ~ /^(infiniband\/|rdma\/rdma_|hw\/(cm|queues)\.h)/)
		complain(folder "/ may not include " header)
}

{
	code = " " without_prose($0)
	if (folder != "hw" && match(code, /[^A-Za-z0-9_](ibv|rdma|umad|hwloc)_[a-z0-9_]+\(/))
		complain("only hw/ may call " substr(code, RSTART + 1, RLENGTH - 1) ")")
	if (is_neutral && match(code, /[^A-Za-z0-9_](ibv_|IBV_|RDMA_|(struct|enum) rdma_)[A-Za-z0-9_]+|[.>]verbs/))
		complain(folder "/ may not name " substr(code, RSTART + 1, RLENGTH - 1))

	# A function's name starts on an unindented line, and only its body follows "{".
	if (code ~ /^ [A-Za-z]/ && match(code, /rs_[a-z0-9_]+\(/))
		declared = substr(code, RSTART, RLENGTH - 1)
	else if (code ~ /^ [A-Za-z].*\(/)
		declared = ""
	if (code == " {" && declared)
		home[declared] = module
	for (; code ~ /^ \t/ && match(code, /[^A-Za-z0-9_]rs_[a-z0-9_]+/); code = " \t" substr(code, RSTART + RLENGTH))
		if (substr(code, 1, RSTART) !~ /(struct|enum|union) $/)
			uses[module, substr(code, RSTART + 1, RLENGTH - 1)]
}

END {
	for (use in uses) {
		split(use, pair, SUBSEP)
		callee = home[pair[2]]
		if (callee != "" && pair[1] ~ /^(stat|hw|mr|path|core|rc|shm|proto)\//)
			print pair[1], callee
	}
	exit failed
}
