/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The procedures of NFS version 3 (RFC 1813) that are called one at a time.
 *
 * Each returns the server's status, which is 0 for success, or -1 once it has
 * called fail(). nfs_check() puts a status into words.
 */
#ifndef UTIL_NFS_NFS3_H
#define UTIL_NFS_NFS3_H

#include <limits.h>

#include "nfs/rpc.h"
#include "nfs/url.h"

#define NFS_HANDLE_SIZE 64

enum nfs_procedure {
	NFS_GETATTR = 1,
	NFS_SETATTR = 2,
	NFS_LOOKUP = 3,
	NFS_ACCESS = 4,
	NFS_READLINK = 5,
	NFS_READ = 6,
	NFS_WRITE = 7,
	NFS_CREATE = 8,
	NFS_REMOVE = 12,
	NFS_RENAME = 14,
	NFS_READDIRPLUS = 17,
	NFS_FSINFO = 19,
	NFS_COMMIT = 21,
};

enum nfs_status {
	NFS_NOENT = 2,
	NFS_ACCES = 13,
	NFS_EXIST = 17,
	NFS_NOTDIR = 20,
	NFS_ISDIR = 21,
	NFS_NAMETOOLONG = 63,
	NFS_JUKEBOX = 10008,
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

struct nfs_handle {
	size_t len;
	char bytes[NFS_HANDLE_SIZE];
};

struct nfs_rights {
	uint32_t mode, uid, gid;
};

struct nfs_attr {
	enum nfs_type type;
	struct nfs_rights rights;
	uint64_t size;
	uint32_t mtime, mtime_nsec;
};

struct nfs_node {
	struct nfs_handle handle;
	struct nfs_attr attr;
};

struct nfs {
	struct nfs_params params;
	struct rpc rpc;
	/* Since when the server has said to try later, or 0. */
	double put_off_since;
	struct rpc_reply reply;
};

/* Returns 0 to go on. @attr is zeroed if the server gave none. */
typedef int (*nfs_visitor)(void *context, const char *name,
			   const struct nfs_attr *attr);

/* NULL once it has failed. */
struct nfs *nfs_connect(struct fabric *fabric, const struct nfs_params *params);
void nfs_disconnect(struct nfs *nfs);

/* Turns a status into 0, or into "cannot @verb @path: reason". */
int nfs_check(int status, const char *verb, const char *path);

int nfs_getattr(struct nfs *nfs, struct nfs_node *node);
int nfs_chmod(struct nfs *nfs, const struct nfs_handle *file, uint32_t mode);
int nfs_truncate(struct nfs *nfs, const struct nfs_handle *file, uint64_t size);
int nfs_lookup(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *name, struct nfs_node *node);
/* NFS_ACCES unless we may write to the file. */
int nfs_may_modify(struct nfs *nfs, const struct nfs_handle *file);
int nfs_readlink(struct nfs *nfs, const struct nfs_handle *link,
		 char path[PATH_MAX]);
/* An empty file. @name must be one that nobody else would use. */
int nfs_create(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *name, uint32_t mode);
int nfs_remove(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *name);
/* Gives NFS_NOENT unless @name is that of @file. */
int nfs_verify_name(struct nfs *nfs, const struct nfs_handle *folder,
		    const char *name, const struct nfs_handle *file);
/* @file is what @from names. */
int nfs_rename(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *from, const char *to, const struct nfs_handle *file);
int nfs_list(struct nfs *nfs, const struct nfs_handle *folder,
	     nfs_visitor visit, void *context);
int nfs_fsinfo(struct nfs *nfs, const struct nfs_handle *file, size_t *max_read,
	       size_t *max_write);
int nfs_commit(struct nfs *nfs, const struct nfs_handle *file,
	       uint64_t *verifier);

/* For those who make many calls at once. */
struct coder *nfs_begin(struct nfs *nfs, enum nfs_procedure procedure,
			const struct nfs_handle *handle);
/*
 * Takes a reply up to its status. NFS_JUKEBOX says to make the call again, and
 * comes after any pause that is due.
 */
int nfs_await(struct nfs *nfs);
/* Checks that the results were all there. */
int nfs_end(struct nfs *nfs);
void nfs_skip_attr(struct coder *in);
void nfs_skip_change(struct coder *in);

#endif
