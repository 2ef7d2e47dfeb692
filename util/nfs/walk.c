/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/walk.h"

#include <stdio.h>
#include <sys/stat.h>

#include "nfs/mount.h"

#define MAX_LINKS 40
/* From a step: the path has been rewritten, and the walk starts again. */
#define REWRITTEN 1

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
		return nfs_check(NFS_NAMETOOLONG, "find", walk->path);
	memcpy(walk->path, path, sizeof(path));
	return REWRITTEN;
}

/* Linux's fs.protected_symlinks, for folders such as /tmp. */
static bool may_follow(const struct walk *walk, const struct nfs_rights *folder)
{
	const uint32_t public = S_ISVTX | S_IWOTH;
	uint32_t owner = walk->place->node.attr.rights.uid;

	return (folder->mode & public) != public || owner == folder->uid ||
	       owner == walk->nfs->params.uid;
}

/* The link's name is at @name in the place's path, and @more follows it. */
static int follow(struct walk *walk, const char *name, const char *more)
{
	struct place *place = walk->place;
	char text[PATH_MAX];

	if (++walk->links > MAX_LINKS)
		return fail("cannot find %s: %s", place->path, strerror(ELOOP));
	if (nfs_check(nfs_readlink(walk->nfs, &place->node.handle, text),
		      "find", place->path))
		return -1;
	if (!*text)
		return nfs_check(NFS_NOENT, "find", place->path);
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
		int status = NFS_NOTDIR;

		more = strchrnul(start, '/');
		snprintf(name, sizeof(name), "%.*s", (int)(more - start),
			 start);
		place->folder = place->node.handle;
		if (folder.type == NFS_DIRECTORY)
			status = nfs_lookup(walk->nfs, &place->folder, name,
					    &place->node);
		if (status == NFS_NOENT && !*more && !*walk->rest)
			return 0;
		if (status)
			return nfs_check(status, "find", place->path);
		if (place->node.attr.type != NFS_SYMLINK)
			continue;
		if (!*more && strlen(walk->rest) <= 1 &&
		    !may_follow(walk, &folder.rights))
			return nfs_check(NFS_ACCES, "follow", place->path);
		return follow(walk, start, more);
	}
	place->exists = true;
	if (*walk->rest && place->node.attr.type != NFS_DIRECTORY)
		return nfs_check(NFS_NOTDIR, "find", place->path);
	return 0;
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

static int walk_from_export(struct walk *walk)
{
	struct place *place = walk->place;
	struct nfs *nfs = walk->nfs;
	size_t export_len;
	bool goes_up;
	int result;

	*place = (struct place){ 0 };
	split(walk);
	goes_up = strlen(walk->rest) > 1;
	result = mount_export(nfs, place->path, goes_up, &place->node.handle,
			      &export_len);
	if (result == ABOVE_EXPORTS)
		return ascend(walk);
	if (result ||
	    nfs_check(nfs_getattr(nfs, &place->node), "find", place->path))
		return -1;
	result = descend(walk, place->path + export_len);
	if (result || !goes_up)
		return result;
	/* Leaving a folder takes the right to search it. */
	if (nfs_check(nfs_lookup(nfs, &place->node.handle, ".", &place->node),
		      "find", walk->path))
		return -1;
	return ascend(walk);
}

int walk(struct nfs *nfs, const char *path, struct place *place)
{
	struct walk walk = { .nfs = nfs, .place = place };
	int result;

	if (snprintf(walk.path, sizeof(walk.path), "%s", path) >= PATH_MAX)
		return nfs_check(NFS_NAMETOOLONG, "find", path);
	do
		result = walk_from_export(&walk);
	while (result == REWRITTEN);
	return result;
}

int walk_to_existing(struct nfs *nfs, const char *path, struct place *place)
{
	if (walk(nfs, path, place))
		return -1;
	return nfs_check(place->exists ? 0 : NFS_NOENT, "find", place->path);
}
