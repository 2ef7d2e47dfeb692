/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NFS/RDMA server in memory, which exports /export and stands in for
 * nfs/mount.c too. A script's operations are the procedures.
 */
#ifndef UTIL_TEST_NFS_SERVER_H
#define UTIL_TEST_NFS_SERVER_H

#include "nfs/nfs3.h"
#include "test/bed.h"

#define EXPORT "/export"

struct node {
	/* Empty once it is removed. */
	char path[64];
	enum nfs_type type;
	uint32_t mode, uid, mtime;
	char *bytes;
	size_t size, durable_size, room;
	/* What has been written since the last COMMIT lies between these. */
	size_t dirty_from, dirty_to;
};

extern struct nfs_server {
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

	uint64_t verifier;
	size_t bytes_written, longest_call;
	size_t node_count;
	struct node nodes[32];
} nfsd;

void nfsd_reset(uint64_t seed);

struct node *nfsd_add(const char *path, enum nfs_type type, const void *bytes,
		      size_t len);
/* All of it has to be durable. */
bool nfsd_holds(const char *path, const void *bytes, size_t len);
struct node *nfsd_find(const char *path);
/* NULL if there is none. */
struct node *nfsd_draft(void);

#endif
