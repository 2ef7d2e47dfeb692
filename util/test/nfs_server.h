/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NFS/RDMA server in memory, which exports /export and stands in for
 * lib/nfs/mount.c too. A script's operations are NFS 3's procedures, and a
 * COMPOUND counts as the one that it is like.
 */
#ifndef UTIL_TEST_NFS_SERVER_H
#define UTIL_TEST_NFS_SERVER_H

#include "lib/nfs/compound.h"
#include "test/bed.h"

#define EXPORT "/export"

enum {
	NFS_NULL = 0,
	NFS_GETATTR = 1,
	NFS_SETATTR = 2,
	NFS_LOOKUP = 3,
	NFS_ACCESS = 4,
	NFS_READLINK = 5,
	NFS_READ = 6,
	NFS_WRITE = 7,
	NFS_CREATE = 8,
	NFS_MKDIR = 9,
	NFS_SYMLINK_CALL = 10,
	NFS_REMOVE = 12,
	NFS_RMDIR = 13,
	NFS_RENAME = 14,
	NFS_LINK = 15,
	NFS_READDIRPLUS = 17,
	NFS_FSINFO = 19,
	NFS_COMMIT = 21,
	/* The rest are this plus their operation, such as OP_OPEN. */
	NFS4 = 100,
};

enum {
	NFS_PERM = 1,
	NFS_NOENT = 2,
	NFS_NXIO = 6,
	NFS_EXIST = 17,
	NFS_NOTDIR = 20,
	NFS_ISDIR = 21,
	NFS_INVAL = 22,
	NFS_NOSPC = 28,
	NFS_NOTEMPTY = 66,
	NFS_BADHANDLE = 10001,
	NFS_JUKEBOX = 10008,
	NFS_GRACE = 10013,
	NFS_NO_GRACE = 10033,
};

struct node {
	/* Empty once it is removed. */
	char path[400];
	/* For a further name: the node that has all the rest. */
	struct node *first;
	/* What a listing says in the place of its name, or NULL. */
	const char *listed_as;
	enum nfs_type type;
	uint32_t mode, uid, gid;
	struct timespec mtime;
	/* Its pages of zeros count as holes. */
	bool is_sparse;
	bool is_mount_point;
	char *bytes;
	size_t size, durable_size, room;
	/* What has been written since the last COMMIT lies between these. */
	size_t dirty_from, dirty_to;
};

extern struct nfs_server {
	unsigned int versions;
	bool has_no_mount;
	/* 0 is no private data, which means 1 KiB. */
	size_t inline_limit;
	/* A READ or WRITE moves up to so many bytes, and maybe fewer. */
	size_t short_count;
	uint32_t grant;
	/* A longer chunk gets ERR_CHUNK. 0 is no limit. */
	size_t max_segments;
	/* Mode bits that CREATE sets and clears, as an ACL may. */
	uint32_t added_mode, denied_mode;
	/* Called before each request is served. */
	void (*prepare)(void);
	/* Listing starts again where it should end. */
	bool lists_in_circles;
	/* Listings have only the names. */
	bool lists_barely;
	/* A session's slots, and how many it wants used, or 0 for all. */
	uint32_t slots, wanted_slots;
	/* After a restart, only reclaims are served for so long. */
	double grace_seconds;

	uint64_t verifier;
	size_t bytes_read, bytes_written, longest_call;
	unsigned int mounts, open_files, reclaims, replays;
	bool has_client;
	/* When the lease was last renewed. */
	double renewed_at;
	size_t node_count;
	struct node nodes[255];
} nfsd;

#define LEASE_SECONDS 9

void nfsd_reset(uint64_t seed);
void nfsd_restart(void);
/* Forgets NFS 4's client, as a restart or an expired lease does. */
void lose_state(bool has_restarted);

struct node *nfsd_add(const char *path, enum nfs_type type, const void *bytes,
		      size_t len);
/* All of it has to be durable. */
bool nfsd_holds(const char *path, const void *bytes, size_t len);
/* For a further name, it gives the node of the first. */
struct node *nfsd_find(const char *path);
/* NULL if there is none. */
struct node *nfsd_draft(void);

#endif
