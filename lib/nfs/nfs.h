/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What rdmastor-nfs uses of the NFS client; see lib/private.h. These calls
 * block. Several threads may make them at once, on the one connection.
 *
 * Each returns 0, a positive errno for the server's refusal, or a negative one
 * for any other failure. rdmastor_error() has the reason, without the path.
 */
#ifndef LIB_NFS_NFS_H
#define LIB_NFS_NFS_H

#include <limits.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/private.h"

#define NFS_SCHEME "nfs://"
#define NFS_HANDLE_SIZE 128
/* An owner or a group that NFS 4 has given by name. */
#define NFS_UNKNOWN_ID UINT32_MAX

/* How a request's pages are offered. */
enum nfs_map {
	NFS_MAP_AUTO,
	NFS_MAP_CHUNKS,
	NFS_MAP_FMR,
};

/* What may be negotiated. */
enum nfs_versions {
	NFS_V3 = 1,
	NFS_V4_1 = 2,
	NFS_V4_2 = 4,
	NFS_V4 = NFS_V4_1 | NFS_V4_2,
};

struct nfs_params {
	struct address address;
	unsigned int versions;
	/* In seconds. These two are 0 for the default. */
	double timeout;
	uint32_t depth;
	uint32_t uid, gid;
	/* 0 to ask rpcbind. */
	uint32_t mount_port;
	/* The largest requests, if the server's limits are higher. */
	uint32_t max_read, max_write;
	enum nfs_map map;
	const struct user_hooks *hooks;
};

struct nfs_url {
	struct nfs_params params;
	char path[PATH_MAX];
	bool is_read_only;
};

enum nfs_type {
	NFS_UNKNOWN_TYPE,
	NFS_FILE,
	NFS_DIRECTORY,
	NFS_BLOCK_DEVICE,
	NFS_CHARACTER_DEVICE,
	NFS_SYMLINK,
	NFS_SOCKET,
	NFS_FIFO,
};

/* In NFS 4, an empty one is the server's root. */
struct nfs_handle {
	size_t len;
	char bytes[NFS_HANDLE_SIZE];
};

static inline bool is_same_handle(const struct nfs_handle *a,
				  const struct nfs_handle *b)
{
	return a->len == b->len && !memcmp(a->bytes, b->bytes, a->len);
}

struct nfs_rights {
	uint32_t mode, uid, gid;
};

struct nfs_attr {
	enum nfs_type type;
	struct nfs_rights rights;
	uint32_t links;
	/* A file with holes uses less than its size. */
	uint64_t size, used;
	uint64_t fsid, fileid;
	struct timespec atime, mtime;
};

struct nfs_node {
	struct nfs_handle handle;
	struct nfs_attr attr;
};

/* Which members of an nfs_attr are to be set. */
enum nfs_setting {
	NFS_SET_MODE = 1,
	NFS_SET_UID = 2,
	NFS_SET_GID = 4,
	NFS_SET_SIZE = 8,
	NFS_SET_TIMES = 16,
};

enum nfs_access {
	NFS_MAY_READ = 1,
	NFS_MAY_SEARCH = 2,
	NFS_MAY_MODIFY = 4,
};

/* A name in a folder. It has no slash. */
struct nfs_name {
	const struct nfs_handle *folder;
	const char *text;
};

struct place {
	/* With no symbolic link, "." or "..", but for a last link that was
	 * kept. */
	char path[PATH_MAX];
	/* False if only the last name is missing. */
	bool exists;
	struct nfs_node node;
	/* An export, or the server's root. It has no folder. */
	bool is_top;
	struct nfs_handle folder;
};

/* The version is settled by the first walk, which has to come first. */
struct nfs {
	const struct nfs_ops *ops;
};

/*
 * A call that makes a name may be carried out twice, if a server restarts or
 * has only NFS 3. It then gives EEXIST, or mkdir() EALREADY.
 */
struct nfs_ops {
	int (*getattr)(struct nfs *nfs, struct nfs_node *node);
	int (*setattr)(struct nfs *nfs, const struct nfs_handle *handle,
		       const struct nfs_attr *attr, unsigned int settings);
	int (*lookup)(struct nfs *nfs, struct nfs_name name,
		      struct nfs_node *node);
	/* EACCES unless we have all of @access. */
	int (*access)(struct nfs *nfs, const struct nfs_handle *handle,
		      unsigned int access);
	int (*readlink)(struct nfs *nfs, const struct nfs_handle *link,
			char text[PATH_MAX]);
	int (*mkdir)(struct nfs *nfs, struct nfs_name name, uint32_t mode,
		     struct nfs_node *node);
	int (*symlink)(struct nfs *nfs, struct nfs_name name, const char *text,
		       struct nfs_node *node);
	int (*link)(struct nfs *nfs, struct nfs_name name,
		    const struct nfs_handle *file);
	int (*remove)(struct nfs *nfs, struct nfs_name name, bool is_folder);
	/* Within the folder. @file is what @from names. */
	int (*rename)(struct nfs *nfs, struct nfs_name from, const char *to,
		      const struct nfs_handle *file);
	/*
	 * Moves *@offset on to the next data, or hole. Gives ENXIO if there is
	 * none, and EOPNOTSUPP if the server cannot tell.
	 */
	int (*seek)(struct nfs *nfs, const struct nfs_handle *file,
		    uint64_t *offset, bool to_hole);
};

/*
 * Returns 0 to go on. @name is never empty, "." or "..", and has no slash. A
 * server may leave out the handle, or the attributes, which are then zeroed.
 */
typedef int (*nfs_visitor)(void *context, const char *name,
			   const struct nfs_node *node);

int rdmastor_nfs_parse_url(struct nfs_url *url, const char *text);
int rdmastor_nfs_connect(const struct nfs_params *params, struct nfs **nfs);
/* Its files have to be closed. It may be NULL. */
void rdmastor_nfs_disconnect(struct nfs *nfs);

/*
 * Resolves @path as the server's own kernel would, though without following a
 * last link unless @follows. After a failure the place has the path to blame.
 */
int rdmastor_nfs_walk(struct nfs *nfs, const char *path, bool follows,
		      struct place *place);
/* Passes on what a visitor returns. */
int rdmastor_nfs_list(struct nfs *nfs, const struct nfs_handle *folder,
		      nfs_visitor visit, void *context);
/* Gives ENOENT unless @name is that of @file. */
int rdmastor_nfs_verify_name(struct nfs *nfs, struct nfs_name name,
			     const struct nfs_handle *file);

/* These give a handle on the shared connection. @access is O_RDONLY or so. */
int rdmastor_nfs_open(struct nfs *nfs, const struct nfs_node *node, int access,
		      struct rdmastor **handle);
/* For reading and writing. Gives EEXIST if the name is taken. */
int rdmastor_nfs_create(struct nfs *nfs, struct nfs_name name, uint32_t mode,
			struct nfs_node *node, struct rdmastor **handle);

#endif
