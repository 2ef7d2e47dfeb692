# shellcheck shell=bash
# Gets the programs that start Linux's NFS server in the guest. Load build.sh first.

: "${build_dir:?}"

# They are unpacked, since installing them would start servers on this machine.
fetch_nfs_server() {
	export RS_NFS_SERVER=$build_dir/nfs-server

	need_packages acl attr libblkid1 libsystemd0 libuuid1 libwrap0 netbase
	[[ -d $RS_NFS_SERVER ]] || unpack_packages "$RS_NFS_SERVER" nfs-kernel-server rpcbind
}
