/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Downloads trees. The server chooses the names and the links, so each local
 * call is on one name in an open folder, and follows no symbolic link. The
 * library lets no name with a slash through, nor "..".
 */
#include <libgen.h>
#include <unistd.h>

#include "common/file.h"
#include "nfs/draft.h"
#include "nfs/transfer.h"
#include "nfs/tree.h"

static int cannot_make(const struct tree_entry *entry)
{
	return cannot(errno, "make", entry->target_path);
}

static int enter(struct tree *tree, struct tree_entry *folder)
{
	const char *name = last_name(folder->target_path);
	const mode_t mode = tree->job->preserves ?
				    0 :
				    folder->source.attr.rights.mode &
					    (ACCESSPERMS | S_ISVTX);

	folder->is_new = !mkdirat(folder->folder->fd, name, mode | S_IRWXU);
	if (!folder->is_new && errno != EEXIST)
		return cannot_make(folder);
	folder->fd = RESTART_CALL(
		openat(folder->folder->fd, name,
		       O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	return folder->fd < 0 ? cannot_make(folder) : 0;
}

static int list(struct tree *tree, const struct tree_entry *folder,
		struct listing *listing)
{
	return list_nodes(tree->nfs, &folder->source.handle,
			  folder->source_path, listing);
}

static int leave(struct tree *tree, const struct tree_entry *folder)
{
	const struct stat like = status_of(&folder->source.attr);
	const mode_t lent = S_IRWXU & ~like.st_mode;
	struct stat status;
	bool failed = false;

	sync_folder(folder->fd);
	if (tree->job->preserves)
		failed = file_preserve(folder->fd, NULL, &like);
	else if (folder->is_new && lent)
		failed = fstat(folder->fd, &status) ||
			 fchmod(folder->fd, status.st_mode & ALLPERMS & ~lent);
	return failed ? cannot(errno, "set the attributes of",
			       folder->target_path) :
			0;
}

/* A symbolic link with @text, or else another name for the entry's first. */
static int make_link(const struct tree_entry *entry, const char *name,
		     const char *text)
{
	const int folder = entry->folder->fd;

	return text ? symlinkat(text, folder, name) :
		      linkat(AT_FDCWD, entry->first->target_path, folder, name,
			     0);
}

/* What has the name is replaced in one step. */
static int place_link(const struct tree_entry *entry, const char *text)
{
	const char *name = last_name(entry->target_path);
	const int folder = entry->folder->fd;
	char draft[DRAFT_NAME_SIZE];
	int err;

	if (!make_link(entry, name, text))
		return 0;
	name_draft(draft);
	if (errno != EEXIST || make_link(entry, draft, text))
		return cannot_make(entry);
	err = renameat(folder, draft, folder, name) ? cannot_make(entry) : 0;
	/* Renaming one name of a file to another leaves both. */
	unlinkat(folder, draft, 0);
	return err;
}

static int link_to_first(struct tree *tree, const struct tree_entry *entry)
{
	return place_link(entry, NULL);
}

static int get_symlink(struct tree *tree, const struct tree_entry *entry)
{
	const struct stat like = status_of(&entry->source.attr);
	struct nfs *nfs = tree->nfs;
	char text[PATH_MAX];

	if (nfs_check(nfs->ops->readlink(nfs, &entry->source.handle, text),
		      "read", entry->source_path) ||
	    place_link(entry, text))
		return -1;
	if (tree->job->preserves &&
	    file_preserve(entry->folder->fd, last_name(entry->target_path),
			  &like))
		return cannot(errno, "set the attributes of",
			      entry->target_path);
	return 0;
}

static int get_entry(struct tree *tree, const struct tree_entry *entry,
		     struct copy *copy)
{
	const struct nfs_node *node = &entry->source;
	const bool preserves = tree->job->preserves;
	struct target target;
	int err;

	if (node->attr.type == NFS_SYMLINK)
		return get_symlink(tree, entry);
	if (check_regular(node, "copy", entry->source_path))
		return -1;
	err = target_open_at(&target, entry->folder->fd, entry->target_path,
			     preserves ? PRIVATE_MODE : node->attr.rights.mode,
			     preserves);
	if (!err)
		err = get_file(tree->nfs, tree->job, node, entry->source_path,
			       &target, copy);
	target_close(&target, err);
	return err;
}

/* Its listing may be hours old, so one that has changed gets a second try. */
static int process(struct tree *tree, struct tree_entry *entry,
		   struct copy *copy)
{
	const struct nfs_name name = { &entry->folder->source.handle,
				       last_name(entry->source_path) };
	struct nfs_node fresh;

	if (!get_entry(tree, entry, copy))
		return 0;
	if (!entry->folder->folder || is_failure_final() ||
	    names_draft(failure()) ||
	    tree->nfs->ops->lookup(tree->nfs, name, &fresh) ||
	    is_unchanged(&entry->source, &fresh))
		return -1;
	forget_failure();
	/* Its other names stay with the old file. */
	entry->is_replaced = !is_same_handle(&entry->source.handle,
					     &fresh.handle);
	entry->source = fresh;
	*copy = (struct copy){ .pace = copy->pace };
	return get_entry(tree, entry, copy);
}

/* The copies go into the target, or else the one copy becomes it. */
static int open_top(const struct nfs_job *job, struct tree_entry *top,
		    char renamed[PATH_MAX])
{
	const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	char parent[PATH_MAX];

	top->fd = RESTART_CALL(open(job->local, flags));
	if (top->fd < 0 && job->source_count == 1 &&
	    (errno == ENOENT || errno == ENOTDIR)) {
		if (trim_path(renamed, job->local))
			return -1;
		memcpy(parent, renamed, sizeof(parent));
		top->fd = RESTART_CALL(open(dirname(parent), flags));
	}
	return top->fd < 0 ? cannot(errno, "copy into", job->local) : 0;
}

static int add_source(struct tree *tree, struct tree_entry *top, size_t index,
		      const char *renamed)
{
	const struct nfs_job *job = tree->job;
	char name[PATH_MAX], path[PATH_MAX];
	struct place place;
	bool is_folder;

	if (walk_to_existing(tree->nfs, job->sources[index], !job->is_recursive,
			     &place))
		return -1;
	is_folder = place.node.attr.type == NFS_DIRECTORY;
	if (is_folder && !job->is_recursive)
		return fail("cannot read %s: %s; -r copies it", place.path,
			    strerror(EISDIR));
	if (*renamed && !*last_name(job->local) && !is_folder)
		return cannot(ENOTDIR, "write", job->local);
	if (!*renamed && (name_of_copy(tree, index, is_folder, name) ||
			  join_path(path, job->local, name)))
		return -1;
	tree_add(tree, top, place.path, *renamed ? renamed : path, &place.node);
	return 0;
}

int nfs_get_all(struct nfs *nfs, const struct nfs_job *job)
{
	static const struct tree_ops ops = { enter, list, process,
					     link_to_first, leave };
	struct tree_entry top = { .users = 1 };
	char renamed[PATH_MAX] = "";
	struct tree tree;
	int err;

	if (open_top(job, &top, renamed))
		return -1;
	tree_open(&tree, &ops, nfs, job);
	for (size_t i = 0; i < job->source_count; i++)
		if (add_source(&tree, &top, i, renamed) && !tree_report(&tree))
			break;
	err = tree_close_copy(&tree);
	sync_folder(top.fd);
	close(top.fd);
	return err;
}
