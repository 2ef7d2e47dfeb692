/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nfs mkdir and rm */
#include <stdlib.h>

#include "nfs/tree.h"

static int make_folder(struct nfs *nfs, const struct nfs_job *job,
		       struct place *place, mode_t mode)
{
	const struct nfs_name name = { &place->folder, last_name(place->path) };
	int err;

	if (!place->exists) {
		err = nfs->ops->mkdir(nfs, name, mode, &place->node);
		if (err == EALREADY || (err == EEXIST && job->makes_parents))
			err = nfs->ops->lookup(nfs, name, &place->node);
		if (nfs_check(err, "make", place->path))
			return -1;
	} else if (!job->makes_parents) {
		return cannot(EEXIST, "make", place->path);
	}
	return place->node.attr.type == NFS_DIRECTORY ?
		       0 :
		       cannot(EEXIST, "make", place->path);
}

/* Cuts names off @path until it finds a folder, and then puts them back. */
static int make_path(struct nfs *nfs, const struct nfs_job *job, char *path)
{
	const mode_t mode = ACCESSPERMS & ~job->umask;
	const char *end = strchr(path, '\0');
	bool has_made = false;
	struct place place;

	for (;;) {
		int err = rdmastor_nfs_walk(nfs, path, job->makes_parents,
					    &place);
		char *slash = strrchr(path, '/'), *cut = strchr(path, '\0');

		if (err == ENOENT && job->makes_parents && !has_made &&
		    slash > path) {
			*slash = '\0';
			continue;
		}
		if (nfs_check(err, "make", place.path) ||
		    make_folder(nfs, job, &place,
				cut == end ? mode : mode | S_IWUSR | S_IXUSR))
			return -1;
		if (cut == end)
			return 0;
		*cut = '/';
		has_made = true;
	}
}

int nfs_make_folders(struct nfs *nfs, const struct nfs_job *job)
{
	char path[PATH_MAX];
	struct tree tree;

	tree_open(&tree, NULL, nfs, job);
	for (size_t i = 0; i < job->source_count; i++)
		if ((trim_path(path, job->sources[i]) ||
		     make_path(nfs, job, path)) &&
		    !tree_report(&tree))
			break;
	return tree_close(&tree);
}

static int refuse_export(const char *path)
{
	return fail("cannot remove %s: it is an export or a mount point", path);
}

static int enter(struct tree *tree, struct tree_entry *folder)
{
	return folder->source.attr.fsid == folder->folder->source.attr.fsid ?
		       0 :
		       refuse_export(folder->source_path);
}

static int list(struct tree *tree, const struct tree_entry *folder,
		struct listing *listing)
{
	return list_nodes(tree->nfs, &folder->source.handle,
			  folder->source_path, listing);
}

static int remove_entry(struct tree *tree, const struct tree_entry *entry)
{
	const struct nfs_name name = { &entry->folder->source.handle,
				       last_name(entry->source_path) };
	int err = tree->nfs->ops->remove(
		tree->nfs, name, entry->source.attr.type == NFS_DIRECTORY);

	return nfs_check(err == ENOENT && tree->job->is_forced ? 0 : err,
			 "remove", entry->source_path);
}

static int process(struct tree *tree, struct tree_entry *entry,
		   struct copy *copy)
{
	return remove_entry(tree, entry);
}

/* What is left in it has been reported. */
static int leave(struct tree *tree, const struct tree_entry *folder)
{
	return folder->has_failures ? 0 : remove_entry(tree, folder);
}

/*
 * A folder that cannot be removed could only be emptied, which is more likely a
 * slip than a wish. In NFS 4 an export shows only by the read-only folder
 * above.
 */
static int check_removable(struct nfs *nfs, const struct place *place,
			   struct nfs_node *parent)
{
	int err;

	if (place->is_top)
		return refuse_export(place->path);
	err = nfs->ops->getattr(nfs, parent);
	if (!err)
		err = nfs->ops->access(nfs, &parent->handle, NFS_MAY_MODIFY);
	if (err == EACCES)
		return fail(
			"cannot remove %s: it is an export, or its folder may not be changed",
			place->path);
	return nfs_check(err, "remove", place->path);
}

static int remove_operand(struct tree *tree, struct tree_entry *top,
			  const char *operand)
{
	char path[PATH_MAX];
	struct place place;
	int err;

	/* With its slash, a link would stand for the folder that it names. */
	if (trim_path(path, operand))
		return -1;
	if (!strcmp(last_name(path), ".") || !strcmp(last_name(path), ".."))
		return fail("cannot remove %s: it ends with . or ..", path);
	err = rdmastor_nfs_walk(tree->nfs, path, false, &place);
	if (tree->job->is_forced && (err == ENOENT || (!err && !place.exists)))
		return 0;
	if (nfs_check(err, "remove", place.path))
		return -1;
	if (!place.exists)
		return cannot(ENOENT, "remove", place.path);
	if (place.node.attr.type != NFS_DIRECTORY && !*last_name(operand))
		return cannot(ENOTDIR, "remove", operand);
	if (place.node.attr.type == NFS_DIRECTORY && !tree->job->is_recursive)
		return fail("cannot remove %s: %s; -r removes it", place.path,
			    strerror(EISDIR));
	*top = (struct tree_entry){ .source.handle = place.folder, .users = 1 };
	if (place.node.attr.type == NFS_DIRECTORY &&
	    check_removable(tree->nfs, &place, &top->source))
		return -1;
	tree_add(tree, top, place.path, place.path, &place.node);
	return 0;
}

int nfs_remove_all(struct nfs *nfs, const struct nfs_job *job)
{
	static const struct tree_ops ops = { enter, list, process, NULL,
					     leave };
	struct tree_entry *tops = allocate(job->source_count, sizeof(*tops));
	struct tree tree;
	int err;

	if (!tops)
		return -1;
	tree_open(&tree, &ops, nfs, job);
	for (size_t i = 0; i < job->source_count; i++)
		if (remove_operand(&tree, &tops[i], job->sources[i]) &&
		    !tree_report(&tree))
			break;
	err = tree_close(&tree);
	free(tops);
	return err;
}
