/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NFS file as a volume. Writes are unstable, and count only if they and the
 * COMMIT after them all carry one verifier: the server changes it whenever it
 * may have lost some.
 */
#ifndef UTIL_NFS_VOLUME_H
#define UTIL_NFS_VOLUME_H

#include "nfs/nfs3.h"

/* How a request's pages are offered. */
enum nfs_map {
	NFS_MAP_AUTO,
	NFS_MAP_CHUNKS,
	NFS_MAP_FMR,
};

struct nfs_volume {
	struct volume volume;
	struct nfs *nfs;
	struct nfs_handle handle;
	const char *path;
	enum nfs_map map;
	bool is_written;
	struct {
		struct io *io;
		size_t len;
	} asked[MAX_DEPTH];

	/* Of the writes since the last COMMIT. */
	bool has_verifier, verifier_changed;
	uint64_t verifier;
};

/* It needs no closing. @path is for messages. */
int nfs_volume_open(struct nfs_volume *file, struct nfs *nfs,
		    const struct nfs_handle *handle, const char *path,
		    enum nfs_map map);

#endif
