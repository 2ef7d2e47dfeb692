/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The page pool. Its memory is a shared mapping, because only such pages can be
 * mapped a second time, and it stays mapped until the domain closes, so that
 * pins and aliases of it can be cached with no monitor.
 */
#ifndef RS_MR_PAGES_H
#define RS_MR_PAGES_H

#include "mr/pools.h"

/* Zeroed, it is empty. */
struct rs_pages {
	struct rs_range_index index;
	struct rs_arena *arenas;
	/* A stack, with room for every page. */
	void **free;
	size_t free_count;
	size_t count;
	/* Calls that it could serve as it was, and those that had it grow. */
	uint64_t hits;
	uint64_t misses;
};

void rs_pages_destroy(struct rs_mr_pools *pools, struct rs_pages *pool);

/*
 * Both do all or nothing. A list that is freed is handed out again as it was.
 */
int rs_pages_alloc(struct rs_mr_pools *pools, struct rs_pages *pool,
		   void **pages, size_t count);
int rs_pages_free(struct rs_mr_pools *pools, struct rs_pages *pool,
		  void *const *pages, size_t count);

/* Whether @range lies within one of the pool's mappings. */
bool rs_pages_hold(const struct rs_pages *pool, struct rs_range range);

#endif
