/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/remote.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/target.h"

int walk(struct nfs *nfs, const char *path, bool follows, struct place *place)
{
	int err = rdmastor_nfs_walk(nfs, path, follows, place);

	return nfs_check(err, "find", place->path);
}

int walk_to_existing(struct nfs *nfs, const char *path, bool follows,
		     struct place *place)
{
	if (walk(nfs, path, follows, place))
		return -1;
	return place->exists ? 0 : cannot(ENOENT, "find", place->path);
}

int check_regular(const struct nfs_node *node, const char *verb,
		  const char *path)
{
	if (node->attr.type == NFS_FILE)
		return 0;
	if (node->attr.type == NFS_DIRECTORY)
		return cannot(EISDIR, verb, path);
	return refuse_irregular(verb, path, node->attr.type == NFS_SYMLINK);
}

bool is_unchanged(const struct nfs_node *before, const struct nfs_node *after)
{
	return is_same_handle(&before->handle, &after->handle) &&
	       before->attr.size == after->attr.size &&
	       before->attr.mtime.tv_sec == after->attr.mtime.tv_sec &&
	       before->attr.mtime.tv_nsec == after->attr.mtime.tv_nsec;
}

int join_path(char path[PATH_MAX], const char *folder, const char *name)
{
	const bool needs_slash = *folder && *last_name(folder);

	if (snprintf(path, PATH_MAX, "%s%s%s", folder, needs_slash ? "/" : "",
		     name) < PATH_MAX)
		return 0;
	return cannot(ENAMETOOLONG, "go on in", folder);
}

int trim_path(char trimmed[PATH_MAX], const char *path)
{
	size_t len = strlen(path);

	while (len > 1 && path[len - 1] == '/')
		len--;
	if (len >= PATH_MAX)
		return cannot(ENAMETOOLONG, "find", path);
	*(char *)mempcpy(trimmed, path, len) = '\0';
	return 0;
}

int listing_add(void *context, const char *name, const struct nfs_node *node)
{
	struct listing *listing = context;
	struct listed entry = { .node = *node };

	if (listing->count == listing->room) {
		size_t room = MAX(2 * listing->room, 64);
		struct listed *more = reallocarray(listing->entries, room,
						   sizeof(*more));

		if (!more)
			return fail("out of memory");
		listing->entries = more;
		listing->room = room;
	}
	entry.name = strdup(name);
	if (!entry.name)
		return fail("out of memory");
	listing->entries[listing->count++] = entry;
	return 0;
}

static int by_name(const void *first, const void *second)
{
	const struct listed *a = first, *b = second;

	return strcmp(a->name, b->name);
}

int list_folder(struct nfs *nfs, const struct nfs_handle *folder,
		const char *path, struct listing *listing)
{
	if (nfs_check(rdmastor_nfs_list(nfs, folder, listing_add, listing),
		      "list", path))
		return -1;
	if (listing->count)
		qsort(listing->entries, listing->count,
		      sizeof(*listing->entries), by_name);
	return 0;
}

int list_nodes(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *path, struct listing *listing)
{
	int result = list_folder(nfs, folder, path, listing);
	size_t kept = 0;

	for (size_t i = 0; i < listing->count; i++) {
		struct listed entry = listing->entries[i];
		const struct nfs_name name = { folder, entry.name };
		int err = 0;

		if (!entry.node.handle.len || !entry.node.attr.type)
			err = result && is_failure_final() ?
				      -1 :
				      nfs->ops->lookup(nfs, name, &entry.node);
		if (nfs_check(err, "read all of", path)) {
			result = -1;
			free(entry.name);
		} else {
			listing->entries[kept++] = entry;
		}
	}
	listing->count = kept;
	return result;
}

void listing_free(struct listing *listing)
{
	while (listing->count)
		free(listing->entries[--listing->count].name);
	free(listing->entries);
}

struct nfs_attr attr_of(const struct stat *status)
{
	const mode_t mode = status->st_mode;

	return (struct nfs_attr){
		.type = S_ISREG(mode) ? NFS_FILE :
			S_ISDIR(mode) ? NFS_DIRECTORY :
			S_ISLNK(mode) ? NFS_SYMLINK :
					NFS_UNKNOWN_TYPE,
		.rights = { mode & ALLPERMS, status->st_uid, status->st_gid },
		.links = (uint32_t)status->st_nlink,
		.size = (uint64_t)status->st_size,
		.atime = status->st_atim,
		.mtime = status->st_mtim,
	};
}

struct stat status_of(const struct nfs_attr *attr)
{
	return (struct stat){ .st_mode = attr->rights.mode,
			      .st_uid = attr->rights.uid,
			      .st_gid = attr->rights.gid,
			      .st_atim = attr->atime,
			      .st_mtim = attr->mtime };
}

static bool is_not_ours_to_give(int err)
{
	return err == EPERM || err == EINVAL;
}

/* Without its owner a file gets what group it can, and no set-ID bits. */
static int keep_ours(struct nfs *nfs, const struct nfs_handle *handle,
		     struct nfs_attr *like, unsigned int owners)
{
	int err = 0;

	like->rights.mode &= ~(uint32_t)(S_ISUID | S_ISGID);
	if (owners == (NFS_SET_UID | NFS_SET_GID))
		err = nfs->ops->setattr(nfs, handle, like, NFS_SET_GID);
	return is_not_ours_to_give(err) ? 0 : err;
}

int preserve(struct nfs *nfs, const struct nfs_node *node,
	     const struct preserved *preserved, const char *path)
{
	const struct nfs_rights *has = &node->attr.rights;
	struct nfs_attr like = preserved->like;
	const unsigned int owners =
		(has->uid != like.rights.uid ? NFS_SET_UID : 0) |
		(has->gid != like.rights.gid ? NFS_SET_GID : 0);
	const unsigned int settings =
		NFS_SET_TIMES |
		(node->attr.type == NFS_SYMLINK ? 0 : NFS_SET_MODE);
	/* A server clears the set-ID bits along with a change of owner. */
	int err = owners ?
			  nfs->ops->setattr(nfs, &node->handle, &like, owners) :
			  0;
	bool lacks_owner = false;

	if (is_not_ours_to_give(err)) {
		lacks_owner = preserved->needs_owner &&
			      nfs_check(err, "set the owner of", path);
		err = keep_ours(nfs, &node->handle, &like, owners);
	}
	if (!err)
		err = nfs->ops->setattr(nfs, &node->handle, &like, settings);
	return nfs_check(err, "set the attributes of", path) || lacks_owner ?
		       -1 :
		       0;
}
