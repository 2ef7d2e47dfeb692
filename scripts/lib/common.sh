# Messages, help, checks and package installation for every script.

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
source "$source_dir/scripts/lib/checks.sh"

# Debian keeps depmod, modprobe and rdma out of an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

say() {
	echo "${0##*/}: $*" >&2
}

die() {
	say "$@"
	exit "${failure_status:-1}"
}

usage_error() {
	say "$* (try --help)"
	exit 2
}

# The comment that opens a script is its help.
show_help() {
	sed -n '2,/^[^#]/s/^# \?//p' "$0"
	exit 0
}

# help_or_refuse [ARGUMENT] deals with an option that the script has not taken.
help_or_refuse() {
	[[ ${1:-} != -h && ${1:-} != --help ]] || show_help
	[[ ${1:-} != -* ]] || usage_error "cannot use '$1' here"
}

no_arguments() {
	help_or_refuse "$@"
	(($# == 0)) || usage_error "unexpected argument '$1'"
}

# choose WHAT CHOICES [NAME...] sets $chosen to the names, or else to all choices.
choose() {
	local name

	chosen=()
	for name in "${@:3}"; do
		help_or_refuse "$name"
		[[ $name && " ${2//$'\n'/ } " == *" $name "* ]] || usage_error "there is no $1 '$name'"
		is_chosen "$name" || chosen+=("$name")
	done
	(($# > 2)) || read -ra chosen <<<"${2//$'\n'/ }"
}

is_chosen() {
	[[ " ${chosen[*]} " == *" $1 "* ]]
}

# await COMMAND... repeats it until it succeeds, for $patience seconds.
await() {
	local end=$((SECONDS + ${patience:-120}))

	until "$@"; do
		((SECONDS < end)) || die "waited in vain for: $*"
		sleep 0.1
	done
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "sudo is not installed; run this as root and try again: $*"
	fi
}

# One unreachable source is no reason to stop: the others may have the packages.
update_package_lists() {
	as_root apt-get -qq update >&2 || say "some package lists are out of date"
}

# Scripts that run side by side take turns, since apt refuses a second caller.
need_packages() {
	{ flock 9 && install_missing "$@" 9<&-; } 9<"${BASH_SOURCE[0]}"
}

install_missing() {
	local package missing=()

	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian; assuming the equivalents of: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	say "installing ${missing[*]}"
	update_package_lists
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 \
		install --no-install-recommends "${missing[@]}" >&2 ||
		die "could not install ${missing[*]}"
}

# unpack_packages FOLDER PACKAGE... installs nothing. The folder appears complete
# or not at all.
unpack_packages() (
	local package download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}")

	rm -rf "$1.part"
	mkdir -p "$1.part" && cd "$1.part" || exit
	"${download[@]}" || { update_package_lists && "${download[@]}"; } || exit
	for package in ./*.deb; do
		dpkg -x "$package" . && rm "$package" || exit
	done
	mv "$1.part" "$1"
)

# shellcheck disable=SC2034 # Read by the scripts that boot a guest.
guest_packages=(qemu-system-x86 busybox-static cpio kmod xz-utils iproute2 ibverbs-providers)
