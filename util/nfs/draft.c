/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/draft.h"

#include <err.h>
#include <sys/stat.h>

/* A server that has just been given up on gets little more time. */
#define CLEANUP_SECONDS 3

int draft_open(struct draft *draft, struct nfs *nfs,
	       const struct nfs_handle *folder, const char *path)
{
	int status;

	*draft = (struct draft){ .nfs = nfs, .folder = *folder };
	name_draft(draft->name);
	status = nfs_create(nfs, folder, draft->name);
	/* Without an answer, it may have been made. */
	if (status > 0)
		*draft->name = '\0';
	/* The reply to CREATE need not have the handle. */
	if (!status)
		status = nfs_lookup(nfs, folder, draft->name, &draft->node);
	return nfs_check(status, "create", path);
}

static int copy_rights(struct draft *draft, struct nfs_rights old)
{
	const struct nfs_handle *file = &draft->node.handle;
	int status;

	old.mode &= ACCESSPERMS;
	status = nfs_setattr(draft->nfs, file, old);
	old.uid = NFS_KEEP;
	if (status > 0)
		status = nfs_setattr(draft->nfs, file, old);
	/* The old group's rights are not for another group. */
	old.gid = NFS_KEEP;
	old.mode &= ~(uint32_t)S_IRWXG;
	return status > 0 ? nfs_setattr(draft->nfs, file, old) : status;
}

int draft_publish(struct draft *draft, const struct place *place, mode_t mode)
{
	const struct nfs_rights fresh = { mode, NFS_KEEP, NFS_KEEP };
	/* A refusal is no failure: some file systems have no modes. */
	int status = place->exists ?
			     copy_rights(draft, place->node.attr.rights) :
			     nfs_setattr(draft->nfs, &draft->node.handle,
					 fresh);

	if (status < 0 || check_signals())
		return -1;
	status = nfs_rename(draft->nfs, &draft->folder, draft->name,
			    last_name(place->path), &draft->node.handle);
	if (!status)
		*draft->name = '\0';
	return nfs_check(status, "write", place->path);
}

void draft_close(struct draft *draft)
{
	struct rpc *rpc = &draft->nfs->rpc;
	int status;

	if (!*draft->name)
		return;
	begin_cleanup();
	if (failure())
		rpc->timeout = MIN(rpc->timeout, CLEANUP_SECONDS);
	status = nfs_remove(draft->nfs, &draft->folder, draft->name);
	if (status && status != NFS_NOENT)
		warnx("the unfinished file %s is left on the server",
		      draft->name);
}
