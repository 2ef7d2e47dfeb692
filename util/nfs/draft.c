/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/draft.h"

#include <err.h>
#include <sys/stat.h>

/* A server that has just been given up on gets little more time. */
#define CLEANUP_SECONDS 3

int draft_open(struct draft *draft, struct nfs *nfs,
	       const struct nfs_handle *folder, const char *path, mode_t mode,
	       enum nfs_map map)
{
	int status;

	*draft = (struct draft){ .nfs = nfs, .folder = *folder };
	name_draft(draft->name);
	/* A later SETATTR would undo the limits of the folder's default ACL. */
	status = nfs_create(nfs, folder, draft->name, mode);
	/* Without an answer, it may have been made. */
	if (status > 0)
		*draft->name = '\0';
	/* The reply to CREATE need not have the handle. */
	if (!status)
		status = nfs_lookup(nfs, folder, draft->name, &draft->node);
	if (nfs_check(status, "create", path))
		return -1;
	return nfs_volume_open(&draft->file, nfs, &draft->node.handle, path,
			       map);
}

static bool exceeds(const struct draft *draft, mode_t mode)
{
	return draft->node.attr.rights.mode & ~mode &
	       (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH);
}

/* Some servers let an inherited ACL override the mode in CREATE. */
int draft_confine(struct draft *draft, mode_t mode)
{
	struct nfs_node *node = &draft->node;
	int status;

	if (!exceeds(draft, mode))
		return 0;
	status = nfs_chmod(draft->nfs, &node->handle,
			   node->attr.rights.mode & (mode | S_IRUSR | S_IWUSR));
	if (!status)
		status = nfs_getattr(draft->nfs, node);
	if (status || !exceeds(draft, mode))
		return nfs_check(status, "set the mode of", draft->file.path);
	return fail("cannot set the mode of %s to %o: the server makes it %o",
		    draft->file.path, mode, node->attr.rights.mode);
}

static int rename_draft(struct draft *draft, const char *path)
{
	int status = nfs_rename(draft->nfs, &draft->folder, draft->name,
				last_name(path), &draft->node.handle);

	if (!status)
		*draft->name = '\0';
	if (status < 0)
		extend_failure("; %s may have been made all the same", path);
	return nfs_check(status, "write", path);
}

static void stop_waiting_long(struct rpc *rpc)
{
	rpc->timeout = MIN(rpc->timeout, CLEANUP_SECONDS);
}

static void keep_draft(struct draft *draft, const char *target, bool is_damaged)
{
	char path[PATH_MAX + DRAFT_NAME_SIZE];

	snprintf(path, sizeof(path), "%.*s%s",
		 (int)(last_name(target) - target), target, draft->name);
	point_to_draft(is_damaged ? target : NULL, path);
	*draft->name = '\0';
}

static int check_unmoved(struct draft *draft, const struct place *place)
{
	int status = nfs_verify_name(draft->nfs, &place->folder,
				     last_name(place->path),
				     &place->node.handle);

	if (status != NFS_NOENT)
		return nfs_check(status, "write", place->path);
	note_moved(place->path);
	keep_draft(draft, place->path, false);
	return -1;
}

/* What lies beyond the old end goes first, so a full disk costs no old byte. */
static int overwrite(struct draft *draft, const struct place *place,
		     struct copy *copy)
{
	struct nfs *nfs = draft->nfs;
	struct nfs_node old = place->node;
	struct nfs_volume file;
	struct copy head = { .volume = &file.volume, .pace = copy->pace };
	struct copy tail = head;

	if (check_unmoved(draft, place) ||
	    nfs_volume_open(&file, nfs, &old.handle, place->path,
			    draft->file.map) ||
	    nfs_check(nfs_getattr(nfs, &old), "write", place->path))
		return -1;
	tail.offset = head.length = MIN(old.attr.size, copy->copied);
	tail.length = copy->copied - tail.offset;

	if (relay(&tail, &draft->file.volume)) {
		stop_waiting_long(&nfs->rpc);
		if (tail.touched &&
		    nfs_truncate(nfs, &old.handle, old.attr.size))
			keep_draft(draft, place->path, true);
		return -1;
	}
	if (relay(&head, &draft->file.volume) ||
	    nfs_check(nfs_truncate(nfs, &old.handle, copy->copied),
		      "set the size of", place->path)) {
		keep_draft(draft, place->path, true);
		return -1;
	}
	copy->seconds += tail.seconds + head.seconds;
	copy->rewritten += tail.rewritten + head.rewritten;
	return 0;
}

int draft_publish(struct draft *draft, const struct place *place,
		  struct copy *copy)
{
	int err;

	if (check_signals())
		return -1;
	defer_signals(true);
	err = place->exists ? overwrite(draft, place, copy) :
			      rename_draft(draft, place->path);
	resume_signals();
	return err;
}

void draft_close(struct draft *draft)
{
	int status;

	if (!*draft->name)
		return;
	begin_cleanup();
	if (failure())
		stop_waiting_long(&draft->nfs->rpc);
	status = nfs_remove(draft->nfs, &draft->folder, draft->name);
	if (status && status != NFS_NOENT)
		warnx("the unfinished file %s is left on the server",
		      draft->name);
}
