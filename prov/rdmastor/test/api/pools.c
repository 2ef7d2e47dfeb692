/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The extension: opening it, pages, windows and counters. */
#include <string.h>

#include "api/exposure.h"
#include "api/sizes.h"

static const struct fi_rdmastor_pool_ops *pools;
static struct bed_node *peer, *owner;

static void open_pair(void)
{
	peer = bed_open_rma();
	owner = bed_open_rma();
	pools = bed_pools(owner);
}

BED_TEST(pools, only_their_own_name_opens_them, 1)
{
	void *ops;

	open_pair();
	cr_assert_eq(pools->size, sizeof(*pools));
	cr_assert_eq(fi_open_ops(&owner->domain->fid, "rdmastor_pool", 0, &ops,
				 NULL),
		     -FI_ENOSYS);
}

BED_TEST(pools, pages_are_whole_distinct_and_counted, 3)
{
	enum {
		COUNT = 700
	};
	void *pages[COUNT];

	open_pair();
	BED_MUST(pools->alloc_pages(owner->domain, pages, 1));
	BED_MUST(pools->alloc_pages(owner->domain, pages + 1, COUNT - 1));
	BED_MUST(pools->free_pages(owner->domain, pages + 100, 200));
	cr_assert_eq(bed_counters(owner).pages_allocated, COUNT - 200);
	BED_MUST(pools->alloc_pages(owner->domain, pages + 100, 200));

	for (size_t i = 0; i < COUNT; i++) {
		cr_assert_eq((uintptr_t)pages[i] % PAGE, 0);
		bed_fill(pages[i], PAGE, i);
	}
	for (size_t i = 0; i < COUNT; i++)
		bed_check(pages[i], PAGE, i);
	/* Closing the domain frees them. */
	cr_assert_eq(bed_counters(owner).pages_allocated, COUNT);
}

BED_TEST(pools, one_bad_page_keeps_all_from_being_freed, 1)
{
	void *pages[3], *others;

	open_pair();
	BED_MUST(pools->alloc_pages(owner->domain, pages, 3));
	BED_MUST(pools->alloc_pages(peer->domain, &others, 1));
	BED_MUST(pools->free_pages(owner->domain, pages + 2, 1));

	void *const bad[] = { bed_pages(1, MAP_SHARED), others,	  NULL,
			      (char *)pages[1] + 1,	pages[2], pages[0] };

	for (size_t i = 0; i < BED_COUNT(bad); i++) {
		void *const list[] = { pages[0], bad[i] };

		cr_expect_eq(pools->free_pages(owner->domain, list, 2),
			     -FI_EINVAL, "case %zu", i);
		cr_assert_eq(bed_counters(owner).pages_allocated, 2);
	}
	BED_MUST(pools->free_pages(owner->domain, pages, 2));
	cr_assert_eq(bed_counters(owner).pages_allocated, 0);
}

BED_WINDOW_TEST(pools, whatever_has_a_key_keeps_the_domain_open, 3)
{
	open_pair();
	BED_MUST(fi_close(&owner->ep->fid));
	BED_MUST(fi_close(&owner->cq->fid));
	BED_MUST(fi_close(&owner->av->fid));
	owner->ep = NULL;
	owner->cq = NULL;
	owner->av = NULL;
	for (enum means means = 0; means < MEANS; means++) {
		struct exposure memory = exposure_new(owner, means, 1);

		exposure_open(&memory, BED_REMOTE);
		cr_assert_eq(fi_close(&owner->domain->fid), -FI_EBUSY);
		exposure_close(&memory);
	}
}

BED_WINDOW_TEST(pools, grants_beyond_the_pool_are_regions_unless_it_grows, 3)
{
	struct fi_rdmastor_window *windows[3];
	struct fi_rdmastor_counters before, after;
	char *buf = bed_pattern(100, 1);
	uint64_t as_windows;

	bed_set("WINDOWS", "2");
	open_pair();
	before = bed_counters(owner);
	for (size_t i = 0; i < BED_COUNT(windows); i++)
		BED_MUST(pools->grant(owner->domain, buf, 100, FI_REMOTE_READ,
				      &windows[i]));
	after = bed_counters(owner);
	as_windows = after.window_grants - before.window_grants;
	cr_assert_eq(after.region_grants - before.region_grants,
		     BED_COUNT(windows) - as_windows);
	if (!window_type || !world_has_windows())
		cr_assert_eq(as_windows, 0);
	else if (window_type & 1 && exposure_windows_grow(owner))
		cr_assert_eq(as_windows, BED_COUNT(windows));
	else if (window_type & 1)
		cr_assert(as_windows == 1 || as_windows == 2);

	/* Each outlives the revocation of those before it. */
	for (size_t i = 0; i < BED_COUNT(windows); i++) {
		const struct fi_rma_iov *chunk = &windows[i]->chunk;

		cr_assert_eq(windows[i]->size, sizeof(*windows[i]));
		cr_assert(chunk->addr == (uintptr_t)buf && chunk->len == 100);
		cr_assert_leq(chunk->key, UINT32_MAX);
		bed_check_remote(peer, owner, chunk, 1, 1);
		BED_MUST(pools->revoke(windows[i]));
	}
}

BED_WINDOW_TEST(pools, by_default_the_pool_grows_for_requests, 4)
{
	struct fi_rdmastor_window *windows[600];
	char *buf = bed_pattern(100, 1);

	open_pair();
	for (size_t i = 0; i < BED_COUNT(windows); i++)
		BED_MUST(pools->grant(owner->domain, buf, 100, FI_REMOTE_READ,
				      &windows[i]));
	if (window_type & 1 && world_has_windows())
		cr_assert_eq(bed_counters(owner).window_grants,
			     BED_COUNT(windows));
	bed_check_remote(peer, owner, &windows[BED_COUNT(windows) - 1]->chunk,
			 1, 1);
	for (size_t i = 0; i < BED_COUNT(windows); i++)
		BED_MUST(pools->revoke(windows[i]));
}

BED_TEST(pools, bad_grants_are_refused, 3)
{
	char *buf = bed_pages(1, MAP_PRIVATE);
	struct fi_rdmastor_window *window;

	open_pair();
	cr_expect_eq(pools->grant(owner->domain, buf, 0, BED_REMOTE, &window),
		     -FI_EINVAL);
	cr_expect_eq(pools->grant(owner->domain, buf, 8, 0, &window),
		     -FI_EINVAL);
	cr_expect_eq(pools->grant(owner->domain, buf, 8,
				  FI_REMOTE_READ | FI_SEND, &window),
		     -FI_EINVAL);
	cr_expect_lt(pools->grant(owner->domain, buf, SIZE_MAX, BED_REMOTE,
				  &window),
		     0);
	cr_assert(!mprotect(buf, PAGE, PROT_READ));
	cr_expect_eq(pools->grant(owner->domain, buf, 8, FI_REMOTE_WRITE,
				  &window),
		     -FI_EFAULT);
}

BED_TEST(pools, counters_fill_what_both_sides_know, 1)
{
	struct {
		struct fi_rdmastor_counters counters;
		uint64_t future;
	} room;
	const size_t older = offsetof(struct fi_rdmastor_counters,
				      cache_misses);

	open_pair();
	memset(&room, 0xff, sizeof(room));
	room.counters.size = older;
	BED_MUST(pools->read_counters(owner->domain, &room.counters));
	cr_assert_eq(room.counters.size, older);
	cr_assert_neq(room.counters.cache_hits, UINT64_MAX);
	cr_assert_eq(room.counters.cache_misses, UINT64_MAX);

	room.counters.size = sizeof(room);
	BED_MUST(pools->read_counters(owner->domain, &room.counters));
	cr_assert_eq(room.counters.size, sizeof(room.counters));
	cr_assert(!room.counters.pages_allocated &&
		  !room.counters.pinned_bytes);
	cr_assert_eq(room.future, UINT64_MAX);
}

/* Has the owner register @buf, by reading into it. */
static void cache_mr(void *buf, size_t len)
{
	struct bed_region *source = bed_register(peer, bed_pattern(len, 1), len,
						 FI_REMOTE_READ);
	struct bed_op *read = bed_op();

	world_need_verbs("the MR cache");
	memset(buf, 0, len);
	BED_POST(fi_read(owner->ep, buf, len, NULL, bed_addr(owner, peer),
			 source->chunk.addr, source->chunk.key, read));
	bed_wait(read);
	bed_check(buf, len, 1);
}

BED_WINDOW_TEST(pools, the_cache_counts_hits_misses_and_merges, 3)
{
	char *buf = bed_pages(3 * LARGE / PAGE, MAP_PRIVATE);
	struct fi_rdmastor_counters counters;

	open_pair();
	cache_mr(buf, 2 * LARGE);
	counters = bed_counters(owner);
	cr_assert(counters.cache_misses == 1 && !counters.cache_hits);
	cr_assert(counters.cache_entries == 1 &&
		  counters.pinned_bytes == 2 * LARGE);

	cache_mr(buf + 1, LARGE);
	counters = bed_counters(owner);
	cr_assert(counters.cache_misses == 1 && counters.cache_hits == 1);

	cache_mr(buf + LARGE, 2 * LARGE);
	counters = bed_counters(owner);
	cr_assert(counters.cache_merges == 1 && !counters.cache_bypasses);
	cr_assert(counters.cache_entries == 1 &&
		  counters.pinned_bytes == 3 * LARGE);
}

BED_TEST(pools, the_cache_keeps_to_its_size, 3)
{
	char *buf = bed_pages(10 * LARGE / PAGE, MAP_PRIVATE);
	struct fi_rdmastor_counters counters;

	bed_set("MR_CACHE_SIZE", "2");
	open_pair();
	for (size_t i = 0; i < 5; i++)
		cache_mr(buf + 2 * i * LARGE, LARGE);
	counters = bed_counters(owner);
	cr_assert(counters.cache_entries == 2 && counters.cache_evictions == 3);
	cr_assert_eq(counters.pinned_bytes, 2 * LARGE);
}

BED_WINDOW_TEST(pools, with_no_cache_nothing_stays_pinned, 3)
{
	char *buf = bed_pages(LARGE / PAGE, MAP_PRIVATE);
	struct fi_rdmastor_counters counters;

	bed_set("MR_CACHE_SIZE", "0");
	open_pair();
	cache_mr(buf, LARGE);
	cache_mr(buf, LARGE);
	cr_assert_eq(bed_counters(owner).cache_bypasses, 2);
	bed_transfer(owner, peer, LARGE);
	bed_transfer(peer, owner, LARGE);
	counters = bed_counters(owner);
	cr_assert(!counters.cache_hits && !counters.cache_entries);
	cr_assert_eq(counters.pinned_bytes, 0);
}
