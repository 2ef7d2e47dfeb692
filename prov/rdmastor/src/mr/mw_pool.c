/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/log.h"
#include "mr/pools.h"

/* One use of a type 1 MW takes up to three: padding, bind and unbind. */
#define KEYS_PER_USE 3
#define NO_INDEX UINT32_MAX
/* So many MWs in rotation never rest. */
#define LASTING_TYPE_1 288
#define LASTING_TYPE_2 144
/* A pool leaves most of the device's MWs to other processes. */
#define DEVICE_SHARE 16

struct freed_index {
	struct rs_node node;
	struct rs_list link;
	uint64_t ripe_at;
};

static unsigned int block_of(unsigned int key)
{
	return (uint8_t)key / (256 / RS_MW_KEY_BLOCKS);
}

static void make_free(struct rs_mw_pool *windows, struct rs_mw *mw)
{
	rs_list_append(&windows->free, &mw->link);
	windows->free_count++;
}

/* When the block that the next use could enter is ripe. */
static uint64_t wake_time(const struct rs_mw *mw)
{
	return mw->ripe_at[block_of(mw->last_key + KEYS_PER_USE)];
}

static struct rs_mw *mw_at(struct rs_list *link)
{
	return rs_container_of(link, struct rs_mw, link);
}

static RS_NEVER_INLINE void rest(struct rs_mw_pool *windows, struct rs_mw *mw)
{
	struct rs_list *later = &windows->resting;

	while (later->prev != &windows->resting &&
	       wake_time(mw_at(later->prev)) > wake_time(mw))
		later = later->prev;
	rs_list_append(later, &mw->link);
	windows->resting_count++;
}

static RS_NEVER_INLINE void wake_ripe(struct rs_mw_pool *windows)
{
	while (windows->resting_count &&
	       wake_time(mw_at(windows->resting.next)) <=
		       windows->revocations) {
		make_free(windows, mw_at(rs_list_take(&windows->resting)));
		windows->resting_count--;
	}
}

/* Counts a revoked rkey, and returns the count at which it is ripe. */
static uint64_t note_revocation(struct rs_mw_pool *windows)
{
	windows->revocations++;
	if (windows->resting_count)
		wake_ripe(windows);
	return windows->revocations + RS_QUARANTINE_KEYS;
}

static void forget_indices(struct rs_mw_pool *windows, uint64_t ripe_by)
{
	struct freed_index *oldest;

	if (!windows->freed_by_index.count)
		return;
	rs_list_for_each_safe(oldest, &windows->freed, struct freed_index,
			      link) {
		if (oldest->ripe_at > ripe_by)
			return;
		rs_table_remove(&windows->freed_by_index, &oldest->node);
		rs_list_unlink(&oldest->link);
		free(oldest);
	}
}

/* With no memory, only the MW that takes its place is checked. */
static void remember_index(struct rs_mw_pool *windows, uint32_t index,
			   uint64_t ripe_at)
{
	struct rs_table *table = &windows->freed_by_index;
	struct freed_index *freed;

	if (!table->buckets && rs_table_init(table))
		return;
	freed = malloc(sizeof(*freed));
	if (!freed)
		return;
	freed->ripe_at = ripe_at;
	rs_table_insert(table, &freed->node, index);
	rs_list_append(&windows->freed, &freed->link);
}

static bool was_freed_lately(struct rs_mw_pool *windows, uint32_t index)
{
	forget_indices(windows, windows->revocations);
	return windows->freed_by_index.count &&
	       rs_table_find(&windows->freed_by_index, index, NULL);
}

/* @old is the index that @mw had, or NO_INDEX. */
static bool renew(struct rs_mr_pools *pools, struct rs_mw *mw, uint32_t old)
{
	struct rs_mw_pool *windows = mw->pool;
	uint64_t ripe_at = 0;
	uint32_t index;

	mw->verbs = rs_mw_alloc(pools->device, windows->type);
	if (!mw->verbs)
		return false;
	index = rs_mw_index(mw->verbs);
	if (was_freed_lately(&pools->windows, index) ||
	    was_freed_lately(&pools->mw2_pool, index) || index == old)
		ripe_at = windows->revocations + RS_QUARANTINE_KEYS;
	mw->last_key = (uint8_t)mw->verbs->rkey;
	for (size_t i = 0; i < RS_MW_KEY_BLOCKS; i++)
		mw->ripe_at[i] = ripe_at;
	(ripe_at ? rest : make_free)(windows, mw);
	return true;
}

static bool add(struct rs_mr_pools *pools, struct rs_mw_pool *windows)
{
	struct rs_mw *mw = malloc(sizeof(*mw));

	if (!mw)
		return false;
	*mw = (struct rs_mw){ .pool = windows, .next_in_pool = windows->all };
	if (!renew(pools, mw, NO_INDEX)) {
		free(mw);
		return false;
	}
	windows->all = mw;
	windows->count++;
	return true;
}

/* Returns whether the device has given that many. */
static bool fill_to(struct rs_mr_pools *pools, struct rs_mw_pool *windows,
		    size_t count)
{
	while (windows->type && windows->count < count && add(pools, windows))
		;
	return windows->count >= count;
}

/* A type 1 pool gets only its reserve, since transfers may not need it. */
static void fill(struct rs_mr_pools *pools, struct rs_mw_pool *windows)
{
	const struct rs_device_limits *limits = &pools->device->limits;
	size_t room = rs_sub_sat(rs_min(limits->send_depth, limits->cq_depth),
				 pools->device->quirks.corrupts_binds);
	size_t wanted = rs_min(pools->options->windows, room);

	rs_list_init(&windows->free);
	rs_list_init(&windows->busy);
	rs_list_init(&windows->waiting);
	rs_list_init(&windows->resting);
	rs_list_init(&windows->missing);
	rs_list_init(&windows->freed);
	windows->depth = (unsigned int)wanted;
	if (!fill_to(pools, windows,
		     windows->type == IBV_MW_TYPE_1 ? wanted / 4 + 1 : wanted))
		windows->depth = windows->count;
	windows->request_depth = windows->depth;
	if (!pools->options->has_windows)
		windows->request_depth =
			(unsigned int)rs_clamp(limits->windows / DEVICE_SHARE,
					       windows->depth, RS_MAX_WINDOWS);
}

static void destroy(struct rs_mw_pool *windows)
{
	rs_bind_qp_close(&windows->bind_qp);
	while (windows->all) {
		struct rs_mw *mw = windows->all;

		windows->all = mw->next_in_pool;
		if (mw->verbs)
			rs_mw_free(mw->verbs);
		free(mw);
	}
	forget_indices(windows, UINT64_MAX);
	rs_table_destroy(&windows->freed_by_index);
	windows->count = 0;
	windows->type = 0;
	windows->free_count = 0;
	windows->resting_count = 0;
	windows->missing_count = 0;
}

static unsigned int choose_type(struct rs_mr_pools *pools)
{
	const struct rs_device_limits *limits = &pools->device->limits;
	unsigned int asked = limits->windows ? pools->options->window_type : 0;
	bool use_type_2 = asked == IBV_MW_TYPE_2 && limits->has_type_2;
	struct ibv_mw *sample = NULL;

	if (asked && !use_type_2) {
		sample = rs_mw_alloc(pools->device, IBV_MW_TYPE_1);
		use_type_2 = !sample && limits->has_type_2;
	}
	if (rs_mw_selftest(pools, sample))
		return IBV_MW_TYPE_1;
	return use_type_2 ? IBV_MW_TYPE_2 : 0;
}

void rs_mw_pools_open(struct rs_mr_pools *pools, const union rs_addr *addr)
{
	struct rs_mw_pool *windows = &pools->windows;

	windows->addr = *addr;
	windows->type = choose_type(pools);
	fill(pools, windows);
	if (!windows->count ||
	    (windows->type == IBV_MW_TYPE_1 &&
	     rs_bind_qp_open(&windows->bind_qp, pools->device, addr,
			     windows->depth))) {
		destroy(windows);
		rs_info("no usable memory windows: every key is a region of its own\n");
		return;
	}
	if (windows->type == IBV_MW_TYPE_2 ||
	    (pools->options->window_type == RS_WINDOWS_BOTH &&
	     rs_pools_allow_mw2(pools) && rs_mw2_selftest(pools)))
		pools->transfer_windows = rs_mw2_pool(pools);
	if (!pools->transfer_windows)
		fill_to(pools, windows,
			windows->depth < LASTING_TYPE_2 ?
				windows->depth :
				rs_max(windows->depth, LASTING_TYPE_1));
	rs_info("%u memory windows of type %u\n", windows->count,
		windows->type);
}

void rs_mw_pools_close(struct rs_mr_pools *pools)
{
	destroy(&pools->windows);
	destroy(&pools->mw2_pool);
}

struct rs_mw_pool *rs_mw2_pool(struct rs_mr_pools *pools)
{
	struct rs_mw_pool *windows = &pools->mw2_pool;

	if (pools->windows.type == IBV_MW_TYPE_2)
		return &pools->windows;
	if (!windows->count && rs_pools_allow_mw2(pools)) {
		destroy(windows);
		windows->type = IBV_MW_TYPE_2;
		fill(pools, windows);
	}
	return windows->count ? windows : NULL;
}

static void set_missing(struct rs_mw *mw)
{
	mw->verbs = NULL;
	rs_list_append(&mw->pool->missing, &mw->link);
	mw->pool->missing_count++;
}

/* Returns whether one was missing, and has been replaced. */
static bool replace_one(struct rs_mr_pools *pools, struct rs_mw_pool *windows)
{
	struct rs_mw *mw;

	if (!windows->missing_count)
		return false;
	windows->missing_count--;
	mw = rs_list_pop(&windows->missing, struct rs_mw, link);
	if (renew(pools, mw, NO_INDEX))
		return true;
	set_missing(mw);
	return false;
}

void rs_mw_pools_repair(struct rs_mr_pools *pools)
{
	struct rs_mw_pool *windows = &pools->windows;

	if (windows->type == IBV_MW_TYPE_1 && !windows->bind_qp.cq)
		rs_bind_qp_open(&windows->bind_qp, pools->device,
				&windows->addr, windows->depth);
	while (replace_one(pools, windows) ||
	       replace_one(pools, &pools->mw2_pool))
		;
}

bool rs_mw_pool_grow(struct rs_mr_pools *pools, struct rs_mw_pool *windows,
		     unsigned int depth)
{
	unsigned int free_before = windows->free_count;

	while (replace_one(pools, windows))
		if (windows->free_count > free_before)
			return true;
	if (windows->count - windows->resting_count >= depth &&
	    !(pools->device->quirks.repeats_keys &&
	      windows->type == IBV_MW_TYPE_1))
		return false;
	/* A new one may have to rest. */
	while (windows->free_count == free_before)
		if (!add(pools, windows))
			return false;
	return true;
}

struct rs_mw *rs_mw_get(struct rs_mw_pool *windows)
{
	if (!windows->free_count)
		return NULL;
	windows->free_count--;
	return rs_list_pop(&windows->free, struct rs_mw, link);
}

void rs_mw_put(struct rs_mr_pools *pools, struct rs_mw *mw)
{
	struct rs_mw_pool *windows = mw->pool;
	uint8_t key = (uint8_t)mw->verbs->rkey;

	if (key != mw->last_key) {
		uint64_t ripe_at = note_revocation(windows);

		mw->ripe_at[block_of(mw->last_key + 1U)] = ripe_at;
		mw->ripe_at[block_of(key)] = ripe_at;
		mw->last_key = key;
	}
	/* The rest of the present block was ripe when the MW entered it. */
	if (block_of(key + KEYS_PER_USE) == block_of(key) ||
	    wake_time(mw) <= windows->revocations) {
		make_free(windows, mw);
		return;
	}
	pools->counters.windows_retired++;
	rest(windows, mw);
}

void rs_mw_replace(struct rs_mr_pools *pools, struct rs_mw *mw)
{
	uint32_t index = rs_mw_index(mw->verbs);

	remember_index(mw->pool, index, note_revocation(mw->pool));
	rs_mw_free(mw->verbs);
	if (!renew(pools, mw, index))
		set_missing(mw);
}

bool rs_mw_discard(struct rs_mw *mw)
{
	uint32_t index = rs_mw_index(mw->verbs);

	if (!rs_mw_free(mw->verbs))
		return false;
	remember_index(mw->pool, index, note_revocation(mw->pool));
	set_missing(mw);
	return true;
}
