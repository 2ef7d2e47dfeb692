# Checks the provider's layering. Run it in prov/rdmastor/src, on FOLDER/FILE.
BEGIN {
	count = split("base stat hw mr path conn proto fi", folders)
	for (i = 1; i <= count; i++)
		level[folders[i]] = i
}

function complain(text) {
	printf "prov/rdmastor/src/%s:%d: %s\n", FILENAME, FNR, text
	failed = 1
}

# Leaves the code: comments and messages may name any function.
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
	folder = FILENAME
	sub(/\/.*/, "", folder)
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
}

{
	code = without_prose($0)
	if (folder != "hw" &&
	    match(" " code, /[^A-Za-z0-9_](ibv|rdma|umad|hwloc)_[a-z0-9_]+\(/))
		complain("only hw/ may call " substr(code, RSTART, RLENGTH - 1) ")")
}

END {
	exit failed
}
