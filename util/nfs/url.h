/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * nfs://HOST[:PORT]/PATH[?NAME=VALUE[&NAME=VALUE]...], as libnfs takes it: %HH
 * in the path is a byte, and any other % stands for itself.
 */
#ifndef UTIL_NFS_URL_H
#define UTIL_NFS_URL_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How to use a server. */
struct nfs_params {
	/* In seconds. A URL that has none gives 0. */
	double timeout;
	uint32_t uid, gid;
	/* 0 to ask rpcbind. */
	uint16_t mount_port;
	/* The largest requests, if the server's limits are higher. */
	size_t max_read, max_write;
};

struct url {
	char host[256];
	char port[6];
	char path[PATH_MAX];
	struct nfs_params params;
	bool is_read_only;
	char fault[256];
};

bool is_url(const char *text);
/* Returns NULL, or what is wrong with it. */
const char *url_parse(struct url *url, const char *text);

#endif
