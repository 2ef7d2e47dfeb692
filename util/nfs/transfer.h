/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies one regular file, on its own or as a part of a tree. */
#ifndef UTIL_NFS_TRANSFER_H
#define UTIL_NFS_TRANSFER_H

#include "common/copy.h"
#include "nfs/commands.h"
#include "nfs/remote.h"

/* The caller has set copy->pace, and closes the target. */
int get_file(struct nfs *nfs, const struct nfs_job *job,
	     const struct nfs_node *node, const char *path,
	     struct target *target, struct copy *copy);
/* The same. Afterwards place->node is the new file's. */
int put_file(struct nfs *nfs, const struct nfs_job *job, struct source *source,
	     struct place *place, struct copy *copy);

#endif
