/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/pages.h"

#include <string.h>

#define ARENA_PAGES 512

struct rs_arena {
	/* Both our index and the MR cache's point to it. */
	struct rs_range range;
	bool taken[ARENA_PAGES];
};

static void arena_free(struct rs_pages *pool, struct rs_arena *arena)
{
	rs_range_remove(&pool->arenas, &arena->range);
	rs_mr_cache_unmap(pool->pools, &arena->range);
	free(arena);
}

void rs_pages_destroy(struct rs_pages *pool)
{
	struct rs_range *range;

	while ((range = rs_range_find(&pool->arenas, RS_EVERY_ADDRESS)))
		arena_free(pool,
			   rs_container_of(range, struct rs_arena, range));
	free(pool->free);
}

static int grow(struct rs_pages *pool)
{
	void **stack = reallocarray(pool->free, pool->count + ARENA_PAGES,
				    sizeof(*stack));
	struct rs_arena *arena;

	if (!stack)
		return -ENOMEM;
	pool->free = stack;
	arena = calloc(1, sizeof(*arena));
	if (!arena || rs_mr_cache_map(pool->pools, &arena->range,
				      ARENA_PAGES * pool->pools->page_size)) {
		free(arena);
		return -ENOMEM;
	}
	rs_pools_place(pool->pools, arena->range);
	if (rs_range_insert(&pool->arenas, &arena->range)) {
		arena_free(pool, arena);
		return -ENOMEM;
	}

	/* Below the pages that are cache-warm, and to be popped in order. */
	memmove(stack + ARENA_PAGES, stack, pool->free_count * sizeof(*stack));
	for (size_t i = 0; i < ARENA_PAGES; i++)
		stack[i] = (void *)(arena->range.end -
				    (i + 1) * pool->pools->page_size);
	pool->free_count += ARENA_PAGES;
	pool->count += ARENA_PAGES;
	return 0;
}

/* Fails if @page is not from the pool, or is in that state already. */
static bool mark(struct rs_pages *pool, const void *page, bool taken)
{
	uintptr_t addr = (uintptr_t)page;
	struct rs_range *found = rs_range_find(&pool->arenas,
					       rs_range_at(page, 1));
	bool *state;

	if (!found || addr % pool->pools->page_size)
		return false;
	state = &rs_container_of(found, struct rs_arena, range)
			 ->taken[(addr - found->start) /
				 pool->pools->page_size];
	if (*state == taken)
		return false;
	*state = taken;
	return true;
}

int rs_pages_alloc(struct rs_pages *pool, void **pages, size_t count)
{
	pool->hits += pool->free_count >= count;
	pool->misses += pool->free_count < count;
	while (pool->free_count < count)
		if (grow(pool))
			return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		pages[i] = pool->free[--pool->free_count];
		mark(pool, pages[i], true);
	}
	return 0;
}

int rs_pages_free(struct rs_pages *pool, void *const *pages, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (mark(pool, pages[i], false))
			continue;
		while (i)
			mark(pool, pages[--i], true);
		return -EINVAL;
	}
	while (count)
		pool->free[pool->free_count++] = pages[--count];
	return 0;
}

bool rs_pages_hold(const struct rs_pages *pool, struct rs_range range)
{
	const struct rs_range *arena = rs_range_find(&pool->arenas, range);

	return arena && rs_range_covers(*arena, range);
}
