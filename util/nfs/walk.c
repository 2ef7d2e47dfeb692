/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/walk.h"

#include <stdio.h>

#include "nfs/mount.h"

#define MAX_LINKS 40
/* From a step: the path has been rewritten, and the walk starts again. */
#define FOLLOWED_LINK 1
/* Room for a path with a link's text in it. */
#define LONG_PATH (2 * PATH_MAX + 2)

/* Resolves "." and ".." by their text, as a URL does. */
static int tidy(const char *path, char plain[PATH_MAX])
{
	size_t used = 0, len;

	for (const char *name = path; *name; name += len + !!name[len]) {
		len = strcspn(name, "/");
		if (len == 2 && !strncmp(name, "..", 2)) {
			while (used && plain[--used] != '/')
				;
		} else if (len && (len > 1 || *name != '.')) {
			if (used + len + 1 >= PATH_MAX)
				return nfs_check(NFS_NAMETOOLONG, "find", path);
			plain[used++] = '/';
			memcpy(plain + used, name, len);
			used += len;
		}
	}
	if (!used)
		plain[used++] = '/';
	plain[used] = '\0';
	return 0;
}

/* The link's name is at @name, and @rest follows it. */
static int follow(struct nfs *nfs, struct place *place, const char *name,
		  const char *rest)
{
	char text[PATH_MAX], joined[LONG_PATH];
	int kept = (int)(name - place->path);

	if (nfs_check(nfs_readlink(nfs, &place->node.handle, text), "find",
		      place->path))
		return -1;
	if (!*text)
		return nfs_check(NFS_NOENT, "find", place->path);
	snprintf(joined, sizeof(joined), "%.*s%s%s", *text == '/' ? 0 : kept,
		 place->path, text, rest);
	return tidy(joined, place->path) ? -1 : FOLLOWED_LINK;
}

static int descend(struct nfs *nfs, struct place *place, const char *rest)
{
	char name[PATH_MAX];

	while (*rest && rest[1]) {
		const char *start = rest + 1;
		int status = NFS_NOTDIR;

		rest = strchrnul(start, '/');
		snprintf(name, sizeof(name), "%.*s", (int)(rest - start),
			 start);
		place->folder = place->node.handle;
		if (place->node.attr.type == NFS_DIRECTORY)
			status = nfs_lookup(nfs, &place->folder, name,
					    &place->node);
		if (status == NFS_NOENT && !*rest)
			return 0;
		if (status)
			return nfs_check(status, "find", place->path);
		if (place->node.attr.type == NFS_SYMLINK)
			return follow(nfs, place, start, rest);
	}
	place->exists = true;
	return 0;
}

static int walk_from_export(struct nfs *nfs, struct place *place)
{
	size_t export_len;

	/* A link may have led here from another folder. */
	place->folder = (struct nfs_handle){ 0 };
	if (mount_export(nfs->rpc.fabric->host, place->path, nfs->rpc.timeout,
			 &place->node.handle, &export_len) ||
	    nfs_check(nfs_getattr(nfs, &place->node), "find", place->path))
		return -1;
	return descend(nfs, place, place->path + export_len);
}

int walk(struct nfs *nfs, const char *path, struct place *place)
{
	int result;

	*place = (struct place){ 0 };
	if (tidy(path, place->path))
		return -1;
	for (int links = 0; links <= MAX_LINKS; links++) {
		result = walk_from_export(nfs, place);
		if (result == FOLLOWED_LINK)
			continue;
		/* A slash at the end asks for a directory. */
		if (result || *last_name(path) ||
		    (place->exists && place->node.attr.type == NFS_DIRECTORY))
			return result;
		return nfs_check(place->exists ? NFS_NOTDIR : NFS_NOENT, "find",
				 path);
	}
	return fail("cannot find %s: %s", path, strerror(ELOOP));
}

int walk_to_existing(struct nfs *nfs, const char *path, struct place *place)
{
	if (walk(nfs, path, place))
		return -1;
	return nfs_check(place->exists ? 0 : NFS_NOENT, "find", place->path);
}
