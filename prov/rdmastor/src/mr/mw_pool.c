/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/log.h"
#include "mr/pools.h"

/* One more use of a type 1 MW takes up to three: padding, bind and unbind. */
#define KEYS_PER_MW (255 - 3)

static void make_free(struct rs_mw_pool *windows, struct rs_mw *mw)
{
	rs_list_append(&windows->free, &mw->link);
	windows->free_count++;
}

/* If @verbs is NULL, rs_mw_pools_repair() tries again later. */
static bool install(struct rs_mw *mw, struct ibv_mw *verbs)
{
	mw->verbs = verbs;
	mw->keys_used = 0;
	if (verbs)
		make_free(mw->pool, mw);
	return verbs;
}

static bool renew(struct rs_mr_pools *pools, struct rs_mw *mw)
{
	return install(mw, rs_mw_alloc(pools->device, mw->pool->type));
}

static bool add(struct rs_mr_pools *pools, struct rs_mw_pool *windows)
{
	struct rs_mw *mw = malloc(sizeof(*mw));

	if (!mw)
		return false;
	*mw = (struct rs_mw){ .pool = windows, .next_in_pool = windows->all };
	if (!renew(pools, mw)) {
		free(mw);
		return false;
	}
	windows->all = mw;
	windows->count++;
	return true;
}

static void fill(struct rs_mr_pools *pools, struct rs_mw_pool *windows)
{
	const struct rs_device_limits *limits = &pools->device->limits;
	size_t room = rs_sub_sat(rs_min(limits->send_depth, limits->cq_depth),
				 pools->device->quirks.corrupts_binds);
	size_t wanted = rs_min(pools->options->windows, room);

	rs_list_init(&windows->free);
	rs_list_init(&windows->busy);
	rs_list_init(&windows->waiting);
	if (windows->type)
		windows->retired = calloc(RS_QUARANTINE_KEYS,
					  sizeof(struct ibv_mw *));
	while (windows->retired && windows->count < wanted &&
	       add(pools, windows))
		;
	windows->depth = windows->count;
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
	for (size_t i = 0; i < rs_min(windows->revocations, RS_QUARANTINE_KEYS);
	     i++)
		if (windows->retired[i])
			rs_mw_free(windows->retired[i]);
	free(windows->retired);
	windows->retired = NULL;
	windows->count = 0;
	windows->type = 0;
	windows->free_count = 0;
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

static void replace_missing(struct rs_mr_pools *pools,
			    struct rs_mw_pool *windows)
{
	for (struct rs_mw *mw = windows->all; mw; mw = mw->next_in_pool)
		if (!mw->verbs && !renew(pools, mw))
			return;
}

void rs_mw_pools_repair(struct rs_mr_pools *pools)
{
	struct rs_mw_pool *windows = &pools->windows;

	if (windows->type == IBV_MW_TYPE_1 && !windows->bind_qp.cq)
		rs_bind_qp_open(&windows->bind_qp, pools->device,
				&windows->addr, windows->depth);
	replace_missing(pools, windows);
	replace_missing(pools, &pools->mw2_pool);
}

bool rs_mw_pool_grow(struct rs_mr_pools *pools)
{
	return pools->device->quirks.repeats_keys &&
	       pools->windows.type == IBV_MW_TYPE_1 &&
	       add(pools, &pools->windows);
}

struct rs_mw *rs_mw_get(struct rs_mw_pool *windows)
{
	if (!windows->free_count)
		return NULL;
	windows->free_count--;
	return rs_list_pop(&windows->free, struct rs_mw, link);
}

/* Counts a revoked rkey. If @retired is set, it keeps its index taken. */
static void note_revocation(struct rs_mw_pool *windows, struct ibv_mw *retired)
{
	struct ibv_mw **slot =
		&windows->retired[windows->revocations++ % RS_QUARANTINE_KEYS];

	if (*slot)
		rs_mw_free(*slot);
	/* Without needless stores, most of the ring is never paged in. */
	if (*slot || retired)
		*slot = retired;
}

void rs_mw_put(struct rs_mr_pools *pools, struct rs_mw *mw)
{
	if (mw->keys_used <= KEYS_PER_MW) {
		note_revocation(mw->pool, NULL);
		make_free(mw->pool, mw);
		return;
	}
	note_revocation(mw->pool, mw->verbs);
	pools->counters.windows_retired++;
	renew(pools, mw);
}

void rs_mw_replace(struct rs_mr_pools *pools, struct rs_mw *mw)
{
	uint32_t index = rs_mw_index(mw->verbs);
	struct ibv_mw *next;

	/* If the next MW gets the same index, it only serves to block that. */
	rs_mw_free(mw->verbs);
	next = rs_mw_alloc(pools->device, mw->pool->type);
	if (next && rs_mw_index(next) != index) {
		note_revocation(mw->pool, NULL);
		install(mw, next);
		return;
	}
	note_revocation(mw->pool, next);
	renew(pools, mw);
}
