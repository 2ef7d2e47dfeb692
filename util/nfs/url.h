/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* nfs://HOST[:PORT]/PATH. The path is taken as it is, with no % escapes. */
#ifndef UTIL_NFS_URL_H
#define UTIL_NFS_URL_H

#include <stdbool.h>

struct url {
	char host[256];
	char port[6];
	/* Points into the text. */
	const char *path;
};

bool is_url(const char *text);
/* Returns NULL, or what is wrong with it. */
const char *url_parse(struct url *url, const char *text);

#endif
