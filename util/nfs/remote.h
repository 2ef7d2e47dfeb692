/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The library's NFS calls, with their failures put into words. */
#ifndef UTIL_NFS_REMOTE_H
#define UTIL_NFS_REMOTE_H

#include <sys/stat.h>

#include "common/tool.h"
#include "lib/nfs/nfs.h"

struct listing {
	size_t count, room;
	struct listed {
		char *name;
		struct nfs_node node;
	} * entries;
};

/* Turns a call's result into 0, or into "cannot @verb @path: reason". */
static inline int nfs_check(int err, const char *verb, const char *path)
{
	if (err)
		note_library_failure(err, verb, path, rdmastor_error());
	return err ? -1 : 0;
}

/* The same for an errno of our own. */
static inline int cannot(int number, const char *verb, const char *path)
{
	return fail("cannot %s %s: %s", verb, path, strerror(number));
}

/* As rdmastor_nfs_walk(). */
int walk(struct nfs *nfs, const char *path, bool follows, struct place *place);
/* The same, for what has to exist. */
int walk_to_existing(struct nfs *nfs, const char *path, bool follows,
		     struct place *place);
int check_regular(const struct nfs_node *node, const char *verb,
		  const char *path);
bool is_unchanged(const struct nfs_node *before, const struct nfs_node *after);
int join_path(char path[PATH_MAX], const char *folder, const char *name);
/* Takes the slashes off its end, unless it is the root. */
int trim_path(char trimmed[PATH_MAX], const char *path);

/* An nfs_visitor, for a listing that starts zeroed. */
int listing_add(void *listing, const char *name, const struct nfs_node *node);
/* Sorted by name. Free the listing even if this fails. */
int list_folder(struct nfs *nfs, const struct nfs_handle *folder,
		const char *path, struct listing *listing);
/* The same, with what the server has left out of an entry looked up. */
int list_nodes(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *path, struct listing *listing);
void listing_free(struct listing *listing);

struct nfs_attr attr_of(const struct stat *status);
/* Only what file_preserve() takes. */
struct stat status_of(const struct nfs_attr *attr);

struct preserved {
	struct nfs_attr like;
	/* Root can expect to give a file away, so a refusal is a failure. */
	bool needs_owner;
};

/* As file_preserve(). */
int preserve(struct nfs *nfs, const struct nfs_node *node,
	     const struct preserved *preserved, const char *path);

#endif
