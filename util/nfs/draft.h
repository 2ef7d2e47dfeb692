/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A file on the server that is removed again, unless it is given a name. */
#ifndef UTIL_NFS_DRAFT_H
#define UTIL_NFS_DRAFT_H

#include "common/target.h"
#include "nfs/walk.h"

struct draft {
	struct nfs *nfs;
	struct nfs_handle folder;
	/* Empty once there is nothing to remove. */
	char name[DRAFT_NAME_SIZE];
	struct nfs_node node;
};

/* Close it even if this fails. @path is for messages. */
int draft_open(struct draft *draft, struct nfs *nfs,
	       const struct nfs_handle *folder, const char *path);
/* It takes the rights of the file that it replaces, or else @mode. */
int draft_publish(struct draft *draft, const struct place *place, mode_t mode);
/* It warns if it has to leave the file behind. */
void draft_close(struct draft *draft);

#endif
