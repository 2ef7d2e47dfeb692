/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Uploads trees. No symbolic link is followed within them, on either side. */
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "nfs/transfer.h"
#include "nfs/tree.h"

/* An operand is a whole path, from the working directory. */
static const char *local_name(const struct tree_entry *entry)
{
	return entry->folder->folder ? last_name(entry->source_path) :
				       entry->source_path;
}

static struct nfs_name remote_name(const struct tree_entry *entry)
{
	return (struct nfs_name){ &entry->folder->target.handle,
				  last_name(entry->target_path) };
}

static struct nfs_node node_of(const struct stat *status)
{
	const uint64_t identity[] = { status->st_dev, status->st_ino };
	struct nfs_node node = { .handle.len = sizeof(identity),
				 .attr = attr_of(status) };

	memcpy(node.handle.bytes, identity, sizeof(identity));
	return node;
}

static int enter(struct tree *tree, struct tree_entry *folder)
{
	const struct nfs_name name = remote_name(folder);
	const uint32_t mode = tree->job->preserves ?
				      0 :
				      folder->source.attr.rights.mode &
					      (ACCESSPERMS | S_ISVTX) &
					      ~tree->job->umask;
	struct nfs *nfs = tree->nfs;
	int err;

	folder->fd = RESTART_CALL(
		openat(folder->folder->fd, local_name(folder),
		       O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	if (folder->fd < 0)
		return cannot(errno, "read", folder->source_path);
	if (!strcmp(name.text, ".")) {
		folder->target = folder->folder->target;
		return 0;
	}
	err = nfs->ops->mkdir(nfs, name, mode | S_IRWXU, &folder->target);
	folder->is_new = !err;
	if (err == EEXIST || err == EALREADY)
		err = nfs->ops->lookup(nfs, name, &folder->target);
	if (!err && folder->target.attr.type != NFS_DIRECTORY)
		return cannot(ENOTDIR, "make", folder->target_path);
	return nfs_check(err, "make", folder->target_path);
}

static int is_not_dots(const struct dirent *found)
{
	return strcmp(found->d_name, ".") != 0 &&
	       strcmp(found->d_name, "..") != 0;
}

static int list(struct tree *tree, const struct tree_entry *folder,
		struct listing *listing)
{
	struct dirent **found = NULL;
	int count = scandirat(folder->fd, ".", &found, is_not_dots, alphasort);
	int err = count < 0 ? cannot(errno, "read", folder->source_path) : 0;

	for (int i = 0; i < count; i++) {
		struct nfs_node node;
		struct stat status;

		if (fstatat(folder->fd, found[i]->d_name, &status,
			    AT_SYMLINK_NOFOLLOW)) {
			err = fail("cannot read %s in %s: %s", found[i]->d_name,
				   folder->source_path, strerror(errno));
		} else {
			node = node_of(&status);
			if (listing_add(listing, found[i]->d_name, &node))
				err = -1;
		}
		free(found[i]);
	}
	free(found);
	return err;
}

static int preserve_entry(struct tree *tree, const struct tree_entry *entry)
{
	const struct preserved preserved = { entry->source.attr,
					     tree->job->is_root };

	return preserve(tree->nfs, &entry->target, &preserved,
			entry->target_path);
}

static int leave(struct tree *tree, const struct tree_entry *folder)
{
	const uint32_t lent = S_IRWXU & ~folder->source.attr.rights.mode;
	struct nfs_attr attr = folder->target.attr;
	struct nfs *nfs = tree->nfs;

	if (tree->job->preserves)
		return preserve_entry(tree, folder);
	if (!folder->is_new || !lent)
		return 0;
	attr.rights.mode &= ~lent;
	return nfs_check(nfs->ops->setattr(nfs, &folder->target.handle, &attr,
					   NFS_SET_MODE),
			 "set the mode of", folder->target_path);
}

/* A symbolic link with @text, or else another name for @node. */
static int make_link(struct nfs *nfs, struct nfs_name name, const char *text,
		     struct nfs_node *node)
{
	return text ? nfs->ops->symlink(nfs, name, text, node) :
		      nfs->ops->link(nfs, name, &node->handle);
}

/* What has the name is replaced in one step. */
static int place_link(struct nfs *nfs, const struct tree_entry *entry,
		      const char *text, struct nfs_node *node)
{
	const struct nfs_name name = remote_name(entry);
	char draft_text[DRAFT_NAME_SIZE];
	const struct nfs_name draft = { name.folder, draft_text };
	int err = make_link(nfs, name, text, node);

	if (err != EEXIST)
		return nfs_check(err, "make", entry->target_path);
	name_draft(draft_text);
	err = make_link(nfs, draft, text, node);
	/* Nobody else uses the name, so the call was carried out twice. */
	if (err == EEXIST)
		err = nfs->ops->lookup(nfs, draft, node);
	if (!err)
		err = nfs->ops->rename(nfs, draft, name.text, &node->handle);
	nfs_check(err, "make", entry->target_path);
	/* Renaming one name of a file to another leaves both. */
	if (err || !text)
		nfs->ops->remove(nfs, draft, false);
	return err ? -1 : 0;
}

static int link_to_first(struct tree *tree, const struct tree_entry *entry)
{
	struct nfs_node node = { .handle = entry->first->target };

	return place_link(tree->nfs, entry, NULL, &node);
}

static int put_symlink(struct tree *tree, struct tree_entry *entry)
{
	char text[PATH_MAX];
	ssize_t len = readlinkat(entry->folder->fd, local_name(entry), text,
				 sizeof(text) - 1);

	if (len < 0)
		return cannot(errno, "read", entry->source_path);
	text[len] = '\0';
	if (place_link(tree->nfs, entry, text, &entry->target))
		return -1;
	return tree->job->preserves ? preserve_entry(tree, entry) : 0;
}

/*
 * In a folder that this copy has made, every name is new. With -p the links are
 * the source's to decide, so a file with other names is replaced, as by cp(1).
 */
static int find_place(const struct tree *tree, const struct tree_entry *entry,
		      struct place *place)
{
	const struct nfs_name name = remote_name(entry);
	struct nfs *nfs = tree->nfs;
	int err = entry->folder->is_new ?
			  ENOENT :
			  nfs->ops->lookup(nfs, name, &place->node);

	snprintf(place->path, sizeof(place->path), "%s", entry->target_path);
	place->folder = *name.folder;
	place->exists = !err && !(tree->job->preserves &&
				  place->node.attr.type == NFS_FILE &&
				  place->node.attr.links > 1);
	return nfs_check(err == ENOENT ? 0 : err, "write", place->path);
}

static int process(struct tree *tree, struct tree_entry *entry,
		   struct copy *copy)
{
	struct source source;
	struct place place;
	bool failed;

	if (entry->source.attr.type == NFS_SYMLINK)
		return put_symlink(tree, entry);
	if (check_regular(&entry->source, "copy", entry->source_path))
		return -1;
	failed = source_open_at(&source, entry->folder->fd, local_name(entry),
				!tree->job->is_recursive, entry->source_path) ||
		 find_place(tree, entry, &place) ||
		 put_file(tree->nfs, tree->job, &source, &place, copy);
	source_close(&source);
	if (!failed)
		entry->target = place.node;
	return failed ? -1 : 0;
}

/* The copies go into the target, or else the one copy becomes it. */
static int find_top(struct nfs *nfs, const struct nfs_job *job,
		    struct tree_entry *top, struct place *place)
{
	char path[PATH_MAX];

	if (trim_path(path, job->remote) || walk(nfs, path, true, place))
		return -1;
	if (place->exists && place->node.attr.type == NFS_DIRECTORY)
		top->target = place->node;
	else if (job->source_count == 1)
		top->target.handle = place->folder;
	else
		return cannot(place->exists ? ENOTDIR : ENOENT, "copy into",
			      place->path);
	return 0;
}

static int add_source(struct tree *tree, struct tree_entry *top, size_t index,
		      const char *target)
{
	const bool goes_into = top->target.attr.type == NFS_DIRECTORY;
	const struct nfs_job *job = tree->job;
	const char *source = job->sources[index];
	char name[PATH_MAX], path[PATH_MAX];
	struct nfs_node node;
	struct stat status;

	if ((job->is_recursive ? lstat : stat)(source, &status))
		return cannot(errno, "read", source);
	if (S_ISDIR(status.st_mode) && !job->is_recursive)
		return fail("%s is a directory; -r copies it", source);
	if (!goes_into && !*last_name(job->remote) && !S_ISDIR(status.st_mode))
		return cannot(ENOTDIR, "write", job->remote);
	if (goes_into &&
	    (name_of_copy(tree, index, S_ISDIR(status.st_mode), name) ||
	     join_path(path, target, name)))
		return -1;
	node = node_of(&status);
	tree_add(tree, top, source, goes_into ? path : target, &node);
	return 0;
}

int nfs_put_all(struct nfs *nfs, const struct nfs_job *job)
{
	static const struct tree_ops ops = { enter, list, process,
					     link_to_first, leave };
	struct tree_entry top = { .fd = AT_FDCWD, .users = 1 };
	struct place place;
	struct tree tree;

	if (find_top(nfs, job, &top, &place))
		return -1;
	tree_open(&tree, &ops, nfs, job);
	for (size_t i = 0; i < job->source_count; i++)
		if (add_source(&tree, &top, i, place.path) &&
		    !tree_report(&tree))
			break;
	return tree_close_copy(&tree);
}
