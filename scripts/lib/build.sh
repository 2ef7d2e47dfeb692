# Builds the project out of tree, and points programs at the result.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
build_dir=$(realpath -m "${RS_BUILD_DIR:-$source_dir/build}")
install_dir=$build_dir/install
source "$source_dir/scripts/lib/guests.sh"

build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config
	libfabric-dev libfabric-bin libibverbs-dev librdmacm-dev libibumad-dev libhwloc-dev
	libtirpc-dev libjson-c-dev libnvme-dev libssl-dev libopenmpi-dev openmpi-bin
	systemtap-sdt-dev nbdkit-plugin-dev)
# shellcheck disable=SC2034 # For the scripts that test the nbdkit plugin.
nbd_packages=(nbdkit libnbd-bin qemu-utils fio e2fsprogs)
# The C suites that run with no device, over shared memory.
# shellcheck disable=SC2034 # For the scripts that load this.
native_suites=(prov/rdmastor/test/{api,connected/connected,progress/progress,shm/shm,stat/stat}-tests-real)

for path in "$source_dir" "$build_dir"; do
	[[ $path != *[[:space:]\\\"\'\`#\$\&:\;\(\)\<\>\|*?]* ]] ||
		die "Autotools cannot build in '$path': use a path without spaces or shell punctuation"
done

# quietly LOG COMMAND... shows the command's output only if it fails.
quietly() {
	local log=$1

	shift
	"$@" >"$log" 2>&1 && return
	tail -n 60 "$log" >&2
	say "'$*' failed; all of its output is in $log"
	return 1
}

# configure_variant NAME [OPTION...] prepares $build_dir/NAME. From then on
# make reruns Autotools by itself when their input changes.
configure_variant() (
	local dir=$build_dir/$1
	local command=("$source_dir/configure" "--prefix=$install_dir" "${@:2}")

	mkdir -p "$dir" && cd "$dir" || exit
	# Another script may be preparing the same tree.
	exec 9<"$build_dir" && flock 9 || exit
	# libtool is a long script that runs for every file, and bash is slow to read it.
	export CONFIG_SHELL=/bin/sh
	if [[ ! -x $source_dir/configure || ! -f $source_dir/Makefile.in ]]; then
		quietly "$dir/autoreconf.out" autoreconf -fi "$source_dir" || exit
	fi
	[[ -f Makefile && -f configured && $(<configured) == "${command[*]}" ]] && exit
	quietly "$dir/configure.out" "${command[@]}" && echo "${command[*]}" >configured
)

# make_variant NAME [ARGUMENT...]
make_variant() {
	quietly "$build_dir/$1/make.out" make -C "$build_dir/$1" -j "$(nproc)" "${@:2}"
}

# make_variable VARIANT TEXT prints what make expands the text to.
# What comes before the last line is from remaking the Makefile.
make_variable() {
	make -s -C "$build_dir/$1" --no-print-directory --eval "show: ; @echo $2" show | tail -n 1
}

# Leaves out -Werror, so that a newer compiler's warning does not stop a user.
install_release() {
	need_packages "${build_packages[@]}" "$@"
	say "building in $build_dir"
	configure_variant release --disable-tests
	make_variant release install
}

# build_card_programs [UCX-PREFIX] builds what card-report needs, and no more, in
# the variant 'card'. A UCX that is absent or does not build is only left out.
build_card_programs() {
	local packages=(gcc libc6-dev make autoconf automake libtool pkg-config python3
		libfabric-dev libibverbs-dev librdmacm-dev libibumad-dev libhwloc-dev ibverbs-providers)
	# Debugging information would be most of what is sent to the other host.
	local flags=(--disable-tests --disable-storage-tools CFLAGS=-O2)

	if [[ ${1:-} ]]; then
		flags+=("UCX_CFLAGS=-isystem $1/include" "UCX_LIBS=-L$1/lib -Wl,-rpath,$1/lib -lucp -lucs")
	elif ! pkg-config --exists ucx 2>/dev/null; then
		packages+=(libucx-dev)
	fi
	need_packages "${packages[@]}"
	say "building in $build_dir"
	configure_variant card "${flags[@]}"
	make_variant card librdmastor-fi.la rdmastor-info card-check card-speed-{fabric,verbs}
	# Another UCX does not make it stale.
	rm -f "$build_dir"/card/{card-speed-ucp,fabtests/card/*link_ucp.o}
	make_variant card card-speed-ucp 2>/dev/null || say "UCX is left out; see $build_dir/card/make.out"
}

# Open MPI falls back to another transport without a word, so shut them all.
use_provider() {
	export PATH=$install_dir/bin:$PATH
	export FI_PROVIDER_PATH=$install_dir/lib/libfabric FI_PROVIDER=rdmastor
	export OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self
	export OMPI_MCA_mtl_ofi_provider_include=rdmastor
	# One-sided calls would otherwise go through shared memory.
	export OMPI_MCA_osc=pt2pt
	# There may be more ranks than processors.
	export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	# All ranks are local, and mpirun stops if it finds no ssh otherwise.
	export OMPI_MCA_plm=isolated
}
