/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* From a path on the server to a file, or to the place for a new one. */
#include <stdio.h>
#include <sys/stat.h>

#include "lib/nfs/mount.h"

#define MAX_LINKS 40
/* From a step: the path has been rewritten, and the walk starts again. */
#define REWRITTEN INT_MAX

/*
 * What ".." leads to depends on the links before it, and either may lead to
 * another export. So a walk goes only as far as the first "..", and starts
 * again from the list of exports whenever it has replaced that or a link.
 */
struct walk {
	struct nfs *nfs;
	struct place *place;
	/* The place's path is this up to the first "..", less "." and "//". */
	char path[PATH_MAX];
	/* What follows that part: "", "/", or "/.." and the remainder. */
	const char *rest;
	unsigned int links;
	bool follows_last;
};

static bool is_name(const char *name, const char *wanted)
{
	size_t len = strcspn(name, "/");

	return len == strlen(wanted) && !strncmp(name, wanted, len);
}

/* Skips empty names and ".". The result is empty, or starts with a slash. */
static const char *skip_dots(const char *at)
{
	while (*at && at[1] && (is_name(at + 1, "") || is_name(at + 1, "."))) {
		at = strchrnul(at + 1, '/');
		if (!*at)
			return "/";
	}
	return at;
}

static void split(struct walk *walk)
{
	char *plain = walk->place->path;
	const char *at = skip_dots(walk->path);

	memcpy(plain, "/", sizeof("/"));
	while (*at && at[1] && !is_name(at + 1, "..")) {
		const char *end = strchrnul(at + 1, '/');

		plain = mempcpy(plain, at, (size_t)(end - at));
		*plain = '\0';
		at = skip_dots(end);
	}
	walk->rest = at;
}

/* The new path is @kept bytes of the place's, @text, @more and the rest. */
static int rewrite(struct walk *walk, size_t kept, const char *text,
		   const char *more)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%.*s%s%s%s", (int)kept,
		     walk->place->path, text, more, walk->rest) >= PATH_MAX)
		return refuse(ENAMETOOLONG);
	memcpy(walk->path, path, sizeof(path));
	return REWRITTEN;
}

/* Linux's fs.protected_symlinks, for folders such as /tmp. */
static bool may_follow(const struct walk *walk, const struct nfs_rights *folder)
{
	const uint32_t public = S_ISVTX | S_IWOTH;
	uint32_t owner = walk->place->node.attr.rights.uid;

	return (folder->mode & public) != public ||
	       (owner == folder->uid && owner != NFS_UNKNOWN_ID) ||
	       owner == client_of(walk->nfs)->params.uid;
}

/* The link's name is at @name in the place's path, and @more follows it. */
static int follow(struct walk *walk, const char *name, const char *more)
{
	struct place *place = walk->place;
	char text[PATH_MAX];
	int err;

	if (++walk->links > MAX_LINKS)
		return refuse(ELOOP);
	err = walk->nfs->ops->readlink(walk->nfs, &place->node.handle, text);
	if (err || !*text)
		return err ? err : refuse(ENOENT);
	return rewrite(walk, *text == '/' ? 0 : (size_t)(name - place->path),
		       text, more);
}

static int descend(struct walk *walk, const char *more)
{
	struct place *place = walk->place;
	char name[PATH_MAX];

	while (*more && more[1]) {
		const struct nfs_attr folder = place->node.attr;
		const char *start = more + 1;
		int err;

		more = strchrnul(start, '/');
		snprintf(name, sizeof(name), "%.*s", (int)(more - start),
			 start);
		place->is_top = false;
		place->folder = place->node.handle;
		if (folder.type != NFS_DIRECTORY)
			return refuse(ENOTDIR);
		err = walk->nfs->ops->lookup(
			walk->nfs, (struct nfs_name){ &place->folder, name },
			&place->node);
		/* Linux's NFS 3 cannot even decode such a name. */
		if (err == -EPROTO && strlen(name) > NAME_MAX)
			return refuse(ENAMETOOLONG);
		if (err)
			return err == ENOENT && !*more && !*walk->rest ? 0 :
									 err;
		if (place->node.attr.type != NFS_SYMLINK ||
		    (!*more && !*walk->rest && !walk->follows_last))
			continue;
		if (!*more && strlen(walk->rest) <= 1 &&
		    !may_follow(walk, &folder.rights))
			return refuse(EACCES);
		return follow(walk, start, more);
	}
	place->exists = true;
	return *walk->rest && place->node.attr.type != NFS_DIRECTORY ?
		       refuse(ENOTDIR) :
		       0;
}

/* The place's path has no links, so each ".." takes a name off it. */
static int ascend(struct walk *walk)
{
	const char *path = walk->place->path;
	size_t kept = strlen(path);

	while (*walk->rest && is_name(walk->rest + 1, "..")) {
		while (kept && path[--kept] != '/')
			;
		walk->rest = skip_dots(walk->rest + strlen("/.."));
	}
	return rewrite(walk, kept, *walk->rest ? "" : "/", "");
}

/* In NFS 4 every path starts at the root, whose handle is empty. */
static int find_top(struct client *client, struct place *place, bool goes_up,
		    size_t *len)
{
	struct error reason;
	int result;

	*len = 0;
	if (client->version != &nfs3)
		return 0;
	result = mount_export(client, place->path, goes_up, &place->node.handle,
			      len);
	if (!result)
		client->is_undecided = false;
	if (result >= 0 || !client->is_undecided)
		return result;
	reason = last_error;
	*len = place->node.handle.len = 0;
	if (!client_use_version4(client))
		return 0;
	last_error = reason;
	return result;
}

static int walk_from_top(struct walk *walk)
{
	struct place *place = walk->place;
	struct nfs *nfs = walk->nfs;
	size_t top_len;
	bool goes_up;
	int result;

	*place = (struct place){ .is_top = true };
	split(walk);
	goes_up = strlen(walk->rest) > 1;
	result = find_top(client_of(nfs), place, goes_up, &top_len);
	if (result == ABOVE_EXPORTS)
		return ascend(walk);
	if (!result)
		result = nfs->ops->getattr(nfs, &place->node);
	if (!result)
		result = descend(walk, place->path + top_len);
	if (result || !goes_up)
		return result;
	/* Leaving a folder takes the right to search it. */
	result = nfs->ops->access(nfs, &place->node.handle, NFS_MAY_SEARCH);
	return result ? result : ascend(walk);
}

EXPORTED int rdmastor_nfs_walk(struct nfs *nfs, const char *path, bool follows,
			       struct place *place)
{
	struct walk walk = { .nfs = nfs,
			     .place = place,
			     .follows_last = follows };
	int result;

	snprintf(place->path, sizeof(place->path), "%s", path);
	if (snprintf(walk.path, sizeof(walk.path), "%s", path) >= PATH_MAX)
		return refuse(ENAMETOOLONG);
	do
		result = walk_from_top(&walk);
	while (result == REWRITTEN);
	return result;
}
