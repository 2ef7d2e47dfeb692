# shellcheck shell=bash
# Gets the programs that start Linux's NFS server in the guest. Load build.sh first.

: "${build_dir:?}"

# They are unpacked, since installing them would start servers on this machine.
fetch_nfs_server() {
	export RS_NFS_SERVER=$build_dir/nfs-server

	need_packages libblkid1 libsystemd0 libuuid1 libwrap0 netbase
	[[ -d $RS_NFS_SERVER ]] || unpack_nfs_server
}

unpack_nfs_server() (
	local package download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download
		nfs-kernel-server rpcbind)

	rm -rf "$RS_NFS_SERVER.part"
	mkdir -p "$RS_NFS_SERVER.part" && cd "$RS_NFS_SERVER.part" || exit
	"${download[@]}" || { update_package_lists && "${download[@]}"; } || exit
	for package in ./*.deb; do
		dpkg -x "$package" . && rm "$package" || exit
	done
	mv "$RS_NFS_SERVER.part" "$RS_NFS_SERVER"
)
