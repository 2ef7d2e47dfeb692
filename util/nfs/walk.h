/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* From a path on the server to a file, or to the place for a new one. */
#ifndef UTIL_NFS_WALK_H
#define UTIL_NFS_WALK_H

#include "nfs/nfs3.h"

struct place {
	/* With no symbolic link, "." or "..". */
	char path[PATH_MAX];
	/* False if only the last name is missing. */
	bool exists;
	struct nfs_node node;
	/* Not set for an export itself. */
	struct nfs_handle folder;
};

/* Resolves @path as the server's own kernel would. */
int walk(struct nfs *nfs, const char *path, struct place *place);
/* The same, for what has to exist. */
int walk_to_existing(struct nfs *nfs, const char *path, struct place *place);

static inline const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

#endif
