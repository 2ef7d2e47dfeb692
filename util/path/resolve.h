/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the provider's resolver until a list of requests has its answers. */
#ifndef RS_PATH_RESOLVE_H
#define RS_PATH_RESOLVE_H

#include "path/resolver.h"

struct wish {
	struct rs_path_request request;
	bool is_answered;
};

struct lookup {
	struct rs_sa_port port;
	struct rs_path_cache cache;
	struct rs_stats stats;
	struct wish *wishes;
	size_t count;
};

/*
 * Gives up once nothing has been answered for @patience. It opens umad only if
 * the cache will not do, and returns the error if it cannot.
 */
int resolve(struct lookup *lookup, uint64_t patience);

#endif
