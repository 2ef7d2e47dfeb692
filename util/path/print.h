/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Paths as lines, or as the elements of a JSON array. */
#ifndef RS_PATH_PRINT_H
#define RS_PATH_PRINT_H

#include <netinet/in.h>

#include "path/cache.h"

struct printer {
	bool json;
	size_t printed;
};

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

struct gid_text format_gid(const union ibv_gid *gid);

void print_path(struct printer *printer, const struct rs_path_entry *entry,
		const char *source);
/* Ends the output. Returns whether all of it could be written. */
bool print_end(const struct printer *printer);

#endif
