/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The page pool, from which applications build page lists. Its "arenas" are
 * shared mappings, because only such pages can be aliased (alias.h). They stay
 * mapped until the domain closes, so their MRs and aliases need no monitor.
 */
#ifndef RS_MR_PAGES_H
#define RS_MR_PAGES_H

#include "mr/pools.h"

/* It starts zeroed, but for @pools. */
struct rs_pages {
	struct rs_mr_pools *pools;
	struct rs_range_index arenas;
	/* A stack, with room for every page. */
	void **free;
	size_t free_count;
	size_t count;
	/* Allocations that did not need a new arena, and those that did. */
	uint64_t hits;
	uint64_t misses;
};

void rs_pages_destroy(struct rs_pages *pool);

/* Both do all or nothing. A freed list is allocated again in its order. */
int rs_pages_alloc(struct rs_pages *pool, void **pages, size_t count);
int rs_pages_free(struct rs_pages *pool, void *const *pages, size_t count);

/* Whether @range lies within one arena. */
bool rs_pages_hold(const struct rs_pages *pool, struct rs_range range);

#endif
