/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/transfer.h"

#include <stdlib.h>

#include "nfs/draft.h"

struct remote_file {
	struct volume volume;
	struct nfs *nfs;
	const struct nfs_node *node;
};

/* Before NFS 4.2 all is read, and the target finds the zeros. */
static int find_data(struct copy *copy, uint64_t *from, uint64_t *to)
{
	struct remote_file *file = CONTAINER_OF(copy->volume,
						struct remote_file, volume);
	const struct nfs_handle *handle = &file->node->handle;
	struct nfs *nfs = file->nfs;
	uint64_t data = *from, hole;
	int err = nfs->ops->seek(nfs, handle, &data, false);

	*to = copy->length;
	if (err == ENXIO || (!err && data >= *to)) {
		*from = *to;
		return 0;
	}
	hole = data;
	if (!err)
		err = nfs->ops->seek(nfs, handle, &hole, true);
	if (!err && hole > data) {
		*from = data;
		*to = MIN(hole, *to);
	}
	return nfs_check(MIN(err, 0), "read", file->volume.path);
}

static int check_unchanged(struct nfs *nfs, const struct nfs_node *node,
			   const char *path)
{
	struct nfs_node after = *node;

	if (nfs_check(nfs->ops->getattr(nfs, &after), "read", path))
		return -1;
	if (!is_unchanged(node, &after))
		return fail("%s changed during the copy", path);
	return 0;
}

int get_file(struct nfs *nfs, const struct nfs_job *job,
	     const struct nfs_node *node, const char *path,
	     struct target *target, struct copy *copy)
{
	struct remote_file file = { { .path = path }, nfs, node };
	const struct stat status = status_of(&node->attr);
	bool failed;

	target->is_sparse = *target->draft && node->attr.used < node->attr.size;
	target->preserved = job->preserves ? &status : NULL;
	copy->volume = &file.volume;
	copy->length = node->attr.size;
	copy->find_data = target->is_sparse ? find_data : NULL;
	failed = nfs_check(rdmastor_nfs_open(nfs, node, O_RDONLY,
					     &file.volume.handle),
			   "read", path) ||
		 download(copy, target) || check_unchanged(nfs, node, path) ||
		 target_finish(target);
	rdmastor_close(file.volume.handle);
	copy->volume = NULL;
	target->preserved = NULL;
	return failed ? -1 : 0;
}

/* Private, unless the file system gives all files one mode, as FAT does. */
static mode_t mode_beside(const struct draft *draft, const struct place *place)
{
	const struct nfs_rights *old = &place->node.attr.rights;

	return memcmp(&draft->node.attr.rights, old, sizeof(*old)) ?
		       PRIVATE_MODE :
		       old->mode;
}

/* Better now than after the draft has been written. */
static int check_writable(struct nfs *nfs, const struct place *place)
{
	if (check_regular(&place->node, "write", place->path))
		return -1;
	return nfs_check(nfs->ops->access(nfs, &place->node.handle,
					  NFS_MAY_MODIFY),
			 "write", place->path);
}

int put_file(struct nfs *nfs, const struct nfs_job *job, struct source *source,
	     struct place *place, struct copy *copy)
{
	const struct preserved preserved = { attr_of(&source->status),
					     job->is_root };
	/* The mode of a shell's pipe or a terminal is nobody's choice. */
	const bool has_mode = !source->is_input || source->spool < 0;
	const bool preserves = job->preserves && has_mode;
	const mode_t allowed = (has_mode ? source->status.st_mode :
					   DEFFILEMODE) &
			       ACCESSPERMS & (preserves ? ~0U : ~job->umask);
	struct draft draft;
	bool failed;

	if (place->exists && check_writable(nfs, place))
		return -1;
	copy->volume = &draft.file;
	copy->length = source->size;
	copy->skips_holes = source_is_sparse(source);
	/* Until it has its own group, the mode would let the wrong one in. */
	failed = draft_open(&draft, nfs, &place->folder, place->path,
			    place->exists || preserves ? PRIVATE_MODE :
							 allowed) ||
		 draft_confine(&draft, place->exists ?
					       mode_beside(&draft, place) :
					       allowed) ||
		 upload(copy, source) ||
		 draft_publish(&draft, place, copy,
			       preserves ? &preserved : NULL);
	draft_close(&draft);
	free(copy->extents);
	copy->volume = NULL;
	if (!failed && !place->exists)
		place->node = draft.node;
	return failed ? -1 : 0;
}
