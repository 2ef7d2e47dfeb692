# The one way to run checks and count them. A suite is any command that calls
# check for each of its parts, with $log_dir set, and pipes that through tally.
# Suites nest, since the lines that tally counts pass through it.

# As in Automake, the status of a check that does not apply here.
not_applicable=77

# leave_out REASON ends a check.
leave_out() {
	echo "$1"
	exit "$not_applicable"
}

# check NAME COMMAND... prints a verdict, and shows the output only on failure.
# The command ends at its first error, which bash would ignore if the caller
# tested check's status. So that is always 0.
check() {
	local - log=${log_dir:?}/${1//[^[:alnum:]_]/-}.log start=$SECONDS status cases

	set +e
	(set -e && "${@:2}") &>"$log"
	status=$?
	cases=$(grep -aEo '(^Ran|Passing:) [0-9]+' "$log" | awk '{ n += $2 } END { print n }')
	case $status in
	0) echo "PASS $1 (${cases:+$cases cases, }$((SECONDS - start)) s)" ;;
	"$not_applicable") echo "LEFT OUT $1: $(tail -n 1 "$log")" ;;
	*)
		tail -n 80 "$log" | sed 's/^/    /'
		echo "FAIL $1 ($((SECONDS - start)) s); its output is in $log"
		;;
	esac
}

# The end of the output may be all that is kept, so it repeats what went wrong.
tally() {
	local line passed=0 failed=() skipped=()

	while IFS= read -r line; do
		echo "$line"
		if [[ $line =~ ^PASS\ .*\((([0-9]+)\ cases)? ]]; then
			passed=$((passed + ${BASH_REMATCH[2]:-1}))
		elif [[ $line == 'FAIL '* ]]; then
			failed+=("  $line")
		elif [[ $line == 'LEFT OUT '* ]]; then
			skipped+=("  $line")
		fi
	done
	printf '%s\n' "${failed[@]}" "${skipped[@]}" \
		"$passed passed, ${#failed[@]} failed${skipped[0]:+, ${#skipped[@]} skipped}"
	((${#failed[@]} == 0 && passed + ${#skipped[@]} > 0))
}

# check_each FILE makes a check of each function check_NAME that the file defines.
# Each starts with the file's function set_up.
check_each() {
	local name

	while read -r name; do
		check "${name//_/ }" eval "set_up; check_$name" </dev/null
	done < <(sed -n 's/^check_\(.*\)() {$/\1/p' "$1")
}

# passes_all COMMAND... runs a program of Criterion tests. One that it skips is
# not among the passes.
passes_all() {
	local output status=0

	output=$("$@" 2>&1) || status=$?
	echo "$output"
	((status == 0)) && grep -aEq 'Tested: ([1-9][0-9]*) \| Passing: \1 ' <<<"$output"
}

# in_parallel COMMAND... starts a job, once fewer run than there are processors.
in_parallel() {
	while (($(jobs -pr | wc -l) >= $(nproc))); do
		wait -n || :
	done
	{ { trap - INT && "$@"; } & wait $! || echo "FAIL the job $*"; } &
}
