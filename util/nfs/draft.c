/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/draft.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/print.h"
#include "common/progress.h"

static struct nfs_name name_of(const struct draft *draft)
{
	return (struct nfs_name){ &draft->folder, draft->name };
}

int draft_open(struct draft *draft, struct nfs *nfs,
	       const struct nfs_handle *folder, const char *path, mode_t mode)
{
	struct rdmastor **handle = &draft->file.handle;
	int err;

	*draft = (struct draft){ .nfs = nfs,
				 .folder = *folder,
				 .file.path = path };
	name_draft(draft->name);
	/* A later SETATTR would undo the limits of the folder's default ACL. */
	err = rdmastor_nfs_create(nfs, name_of(draft), mode, &draft->node,
				  handle);
	/* Nobody else uses the name, so the call was carried out twice. */
	if (err == EEXIST &&
	    !(err = nfs->ops->lookup(nfs, name_of(draft), &draft->node)))
		err = rdmastor_nfs_open(nfs, &draft->node, O_RDWR, handle);
	if (!nfs_check(err, "create", path))
		return 0;
	explain_refused_draft(err);
	return -1;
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
	struct nfs *nfs = draft->nfs;
	int err;

	if (!exceeds(draft, mode))
		return 0;
	node->attr.rights.mode &= mode | PRIVATE_MODE;
	err = nfs->ops->setattr(nfs, &node->handle, &node->attr, NFS_SET_MODE);
	if (!err)
		err = nfs->ops->getattr(nfs, node);
	if (err || !exceeds(draft, mode))
		return nfs_check(err, "set the mode of", draft->file.path);
	return fail("cannot set the mode of %s to %o: the server makes it %o",
		    draft->file.path, mode, node->attr.rights.mode);
}

static int set_size(struct nfs *nfs, const struct nfs_node *node, uint64_t size,
		    const char *path)
{
	const struct nfs_attr attr = { .size = size };

	return nfs_check(nfs->ops->setattr(nfs, &node->handle, &attr,
					   NFS_SET_SIZE),
			 "set the size of", path);
}

static int rename_draft(struct draft *draft, const char *path,
			const struct preserved *preserved)
{
	struct nfs *nfs = draft->nfs;
	/* The content is worth having without them. */
	const bool lacks_attributes = preserved && preserve(nfs, &draft->node,
							    preserved, path);
	int err = nfs->ops->rename(nfs, name_of(draft), last_name(path),
				   &draft->node.handle);

	if (!nfs_check(err, "write", path))
		*draft->name = '\0';
	if (err < 0)
		extend_failure("; %s may have been made all the same", path);
	return err || lacks_attributes ? -1 : 0;
}

static int keep_draft(struct draft *draft, const char *target, bool is_damaged)
{
	point_to_draft(target, is_damaged, draft->name);
	*draft->name = '\0';
	return -1;
}

static int check_unmoved(struct draft *draft, const struct place *place)
{
	const struct nfs_name name = { &place->folder, last_name(place->path) };
	int err = rdmastor_nfs_verify_name(draft->nfs, name,
					   &place->node.handle);

	if (err != ENOENT)
		return nfs_check(err, "write", place->path);
	note_moved(place->path);
	return keep_draft(draft, place->path, false);
}

/* What lies beyond the old end goes first, so a full disk costs no old byte. */
static int relay_draft(struct draft *draft, const struct nfs_node *old,
		       struct volume *file, struct copy *copy)
{
	struct copy head = { .volume = file, .pace = copy->pace };
	struct copy tail = head;

	tail.offset = head.length = MIN(old->attr.size, copy->copied);
	tail.length = copy->copied - tail.offset;
	if (relay(&tail, &draft->file)) {
		if (tail.touched &&
		    set_size(draft->nfs, old, old->attr.size, file->path))
			keep_draft(draft, file->path, true);
		return -1;
	}
	if (relay(&head, &draft->file) ||
	    set_size(draft->nfs, old, copy->copied, file->path))
		return keep_draft(draft, file->path, true);
	copy->rewritten += tail.rewritten + head.rewritten;
	return 0;
}

/* Passes the extents on, to a relay from the draft. */
static int find_extent(struct copy *copy, uint64_t *from, uint64_t *to)
{
	size_t low = 0, high = copy->extent_count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (copy->extents[middle].to <= *from)
			low = middle + 1;
		else
			high = middle;
	}
	*to = low < copy->extent_count ? copy->extents[low].to : copy->length;
	*from = low < copy->extent_count ? MAX(*from, copy->extents[low].from) :
					   *to;
	return 0;
}

/* A file system that compresses makes a file without any look sparse too. */
static bool has_holes(const struct copy *copy)
{
	return copy->skips_holes &&
	       (copy->extent_count != 1 || copy->extents->from ||
		copy->extents->to != copy->copied);
}

/* Only an empty file can take holes. */
static int relay_extents(struct draft *draft, const struct nfs_node *old,
			 struct volume *file, struct copy *copy)
{
	struct copy data = { .volume = file,
			     .pace = copy->pace,
			     .length = copy->copied,
			     .find_data = find_extent,
			     .extents = copy->extents,
			     .extent_count = copy->extent_count };

	if (set_size(draft->nfs, old, 0, file->path) ||
	    relay(&data, &draft->file) ||
	    set_size(draft->nfs, old, data.length, file->path))
		return keep_draft(draft, file->path, true);
	copy->rewritten += data.rewritten;
	return 0;
}

static int overwrite(struct draft *draft, const struct place *place,
		     struct copy *copy, const struct preserved *preserved)
{
	/* Two names in a tree may be one file's. */
	static pthread_mutex_t linked = PTHREAD_MUTEX_INITIALIZER;
	const bool is_linked = place->node.attr.links > 1;
	struct volume file = { .path = place->path };
	struct nfs_node old = place->node;
	struct nfs *nfs = draft->nfs;
	bool failed;

	progress_expect(copy->copied, 0);
	if (is_linked)
		pthread_mutex_lock(&linked);
	failed = check_unmoved(draft, place) ||
		 nfs_check(rdmastor_nfs_open(nfs, &old, O_WRONLY, &file.handle),
			   "write", file.path) ||
		 nfs_check(nfs->ops->getattr(nfs, &old), "write", file.path) ||
		 (has_holes(copy) ? relay_extents : relay_draft)(draft, &old,
								 &file, copy) ||
		 (preserved && preserve(nfs, &old, preserved, file.path));
	if (is_linked)
		pthread_mutex_unlock(&linked);
	rdmastor_close(file.handle);
	return failed ? -1 : 0;
}

int draft_publish(struct draft *draft, const struct place *place,
		  struct copy *copy, const struct preserved *preserved)
{
	int err;

	/* It ends with a hole. */
	if (copy->touched < copy->copied &&
	    set_size(draft->nfs, &draft->node, copy->copied, place->path))
		return -1;
	if (check_signals())
		return -1;
	defer_signals(true);
	err = place->exists ? overwrite(draft, place, copy, preserved) :
			      rename_draft(draft, place->path, preserved);
	resume_signals();
	return err;
}

static void warn_of_draft(const struct draft *draft)
{
	char *text;

	/* A tree's names are anybody's choice. */
	if (asprintf(&text,
		     "the unfinished file %s is left on the server, for %s",
		     draft->name, draft->file.path) < 0)
		return;
	print_failure(text);
	free(text);
}

void draft_close(struct draft *draft)
{
	struct nfs *nfs = draft->nfs;
	struct nfs_node node;
	int err;

	rdmastor_close(draft->file.handle);
	if (!*draft->name)
		return;
	err = nfs->ops->remove(nfs, name_of(draft), false);
	/* What refused to make it refuses to remove it too. */
	if (err > 0 && !draft->file.handle)
		err = nfs->ops->lookup(nfs, name_of(draft), &node) > 0 ? 0 :
									 err;
	if (err && err != ENOENT)
		warn_of_draft(draft);
}
