/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A file on the server that is removed again, unless it is given a name.
 *
 * Only a new file is made by renaming its draft. An old one's owner, ACL,
 * extended attributes and hard links belong to its inode, and NFS cannot even
 * see them all, so the draft is read back and written into that inode. At every
 * moment, either the old bytes or the draft is whole.
 */
#ifndef UTIL_NFS_DRAFT_H
#define UTIL_NFS_DRAFT_H

#include "common/copy.h"
#include "nfs/remote.h"

#define PRIVATE_MODE (S_IRUSR | S_IWUSR)

struct draft {
	struct nfs *nfs;
	struct nfs_handle folder;
	/* Empty once there is nothing to remove. */
	char name[DRAFT_NAME_SIZE];
	struct nfs_node node;
	struct volume file;
};

/* Close it even if this fails. @path is for messages. */
int draft_open(struct draft *draft, struct nfs *nfs,
	       const struct nfs_handle *folder, const char *path, mode_t mode);
/* Fails unless nobody but its owner has more access than @mode gives. */
int draft_confine(struct draft *draft, mode_t mode);
/*
 * @copy has filled it, and gets further rewritten bytes added. The
 * file gets the attributes of @preserved, unless that is NULL.
 */
int draft_publish(struct draft *draft, const struct place *place,
		  struct copy *copy, const struct preserved *preserved);
/* It warns if it has to leave the file behind. */
void draft_close(struct draft *draft);

#endif
