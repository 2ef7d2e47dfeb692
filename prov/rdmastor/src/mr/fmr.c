/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/fmr.h"

#include <string.h>

#include "base/os.h"
#include "mr/region.h"

#define MAX_SPARE_BYTES (64 * RS_MIB)
#define CHEAP_COPY (4 * RS_KIB)

#define WAY(name) (1U << FI_RDMASTOR_WAY_##name)

struct rs_bounce {
	struct rs_range area;
	size_t order;
	struct rs_bounce *next;
};

struct request {
	struct rs_run_list list;
	unsigned int access;
	bool of_type_2;
	/* The bits of the ways that its shape allows. */
	unsigned int ways;
	/* Its cached alias, or NULL. Valid until the lock is next dropped. */
	struct rs_alias *alias;
};

struct rs_fmr *rs_fmr_create(struct rs_mr_pools *pools)
{
	struct rs_fmr *fmr = calloc(1, sizeof(*fmr));

	if (!fmr || rs_aliases_init(&fmr->aliases, pools, &fmr->pages)) {
		free(fmr);
		return NULL;
	}
	fmr->pools = fmr->pages.pools = pools;
	pools->fmr = fmr;
	return fmr;
}

static void bounce_free(struct rs_fmr *fmr, struct rs_bounce *bounce)
{
	rs_mr_cache_unmap(fmr->pools, &bounce->area);
	free(bounce);
}

static struct rs_bounce *take_spare(struct rs_fmr *fmr, size_t order)
{
	struct rs_bounce *bounce = order < RS_BOUNCE_ORDERS ?
					   fmr->spare[order] :
					   NULL;

	if (bounce) {
		fmr->spare[order] = bounce->next;
		fmr->spare_bytes -= rs_range_len(bounce->area);
	}
	return bounce;
}

void rs_fmr_destroy(struct rs_fmr *fmr)
{
	struct rs_bounce *bounce;

	rs_assert(!fmr->open);
	for (size_t order = 0; order < RS_BOUNCE_ORDERS; order++)
		while ((bounce = take_spare(fmr, order)))
			bounce_free(fmr, bounce);
	rs_aliases_destroy(&fmr->aliases);
	rs_pages_destroy(&fmr->pages);
	fmr->pools->fmr = NULL;
	free(fmr);
}

static struct rs_bounce *bounce_get(struct rs_fmr *fmr, size_t bytes)
{
	struct rs_bounce *bounce;
	size_t order = 0;

	while (fmr->pools->page_size << order < bytes)
		order++;
	bounce = take_spare(fmr, order);
	if (bounce)
		return bounce;

	bounce = malloc(sizeof(*bounce));
	if (!bounce || rs_mr_cache_map(fmr->pools, &bounce->area,
				       fmr->pools->page_size << order)) {
		free(bounce);
		return NULL;
	}
	rs_pools_place(fmr->pools, bounce->area);
	bounce->order = order;
	return bounce;
}

static void bounce_put(struct rs_fmr *fmr, struct rs_bounce *bounce)
{
	size_t bytes = rs_range_len(bounce->area);

	if (bounce->order >= RS_BOUNCE_ORDERS ||
	    fmr->spare_bytes + bytes > MAX_SPARE_BYTES) {
		bounce_free(fmr, bounce);
		return;
	}
	bounce->next = fmr->spare[bounce->order];
	fmr->spare[bounce->order] = bounce;
	fmr->spare_bytes += bytes;
}

/* Even if peers only write: bytes that they skip must be copied back intact. */
static int copy_in(struct rs_fmr_mapping *mapping,
		   const struct request *request, struct iovec *view)
{
	const struct rs_run_list *list = &request->list;
	char *to;

	mapping->bounce = bounce_get(mapping->fmr, list->bytes);
	if (!mapping->bounce)
		return -ENOMEM;
	to = (char *)mapping->bounce->area.start;
	*view = (struct iovec){ to, list->bytes };
	for (size_t i = 0; i < list->count; i++)
		to = mempcpy(to, list->runs[i].iov_base, list->runs[i].iov_len);
	if (mapping->run_count)
		memcpy(mapping->runs, list->runs,
		       list->count * sizeof(*list->runs));
	return 0;
}

static void copy_out(const struct rs_fmr_mapping *mapping)
{
	for (size_t i = 0, at = 0; i < mapping->run_count; i++) {
		const struct iovec *run = &mapping->runs[i];

		memcpy(run->iov_base, (char *)mapping->bounce->area.start + at,
		       run->iov_len);
		at += run->iov_len;
	}
}

static int take_alias(struct rs_fmr_mapping *mapping,
		      const struct request *request, struct iovec *view)
{
	struct rs_fmr *fmr = mapping->fmr;
	int err = 0;

	if (request->alias) {
		mapping->alias = request->alias;
		rs_alias_hold(mapping->alias);
		fmr->pools->counters.alias_hits++;
	} else {
		/* Creation is paid once, so it is not a cost of this way. */
		mapping->costs = NULL;
		err = rs_alias_create(&fmr->aliases, &request->list,
				      &mapping->alias);
	}
	if (!err)
		*view = mapping->alias->view;
	return err;
}

/* One allocation holds the mapping and its three arrays. */
static struct rs_fmr_mapping *mapping_alloc(struct rs_fmr *fmr,
					    const struct request *request,
					    enum fi_rdmastor_way way)
{
	size_t chunks = way == FI_RDMASTOR_WAY_CHUNKS ? request->list.count : 1;
	bool copies_out = way == FI_RDMASTOR_WAY_BOUNCE &&
			  request->access & IBV_ACCESS_REMOTE_WRITE;
	size_t runs = copies_out ? request->list.count : 0;
	struct rs_fmr_mapping *mapping =
		calloc(1, sizeof(*mapping) +
				  chunks * (sizeof(struct rs_rkey) +
					    sizeof(struct fi_rma_iov)) +
				  runs * sizeof(struct iovec));

	if (!mapping)
		return NULL;
	mapping->fmr = fmr;
	mapping->rkeys = (struct rs_rkey *)(mapping + 1);
	mapping->runs = (struct iovec *)(mapping->rkeys + chunks);
	mapping->run_count = runs;
	mapping->public = (struct fi_rdmastor_mapping){
		.size = sizeof(mapping->public),
		.chunks = (struct fi_rma_iov *)(mapping->runs + runs),
		.chunk_count = chunks,
		.way = way,
	};
	return mapping;
}

static void mapping_free(struct rs_fmr_mapping *mapping)
{
	struct rs_fmr *fmr = mapping->fmr;

	if (mapping->bounce)
		bounce_put(fmr, mapping->bounce);
	if (mapping->alias)
		rs_alias_put(&fmr->aliases, mapping->alias);
	free(mapping);
}

static int open_rkeys(struct rs_fmr_mapping *mapping,
		      const struct request *request, const struct iovec *runs)
{
	struct rs_mr_pools *pools = mapping->fmr->pools;
	size_t count = mapping->public.chunk_count;

	if (request->of_type_2)
		return rs_rkeys_open_mw2(pools, mapping->rkeys, runs, count,
					 request->access);
	return rs_rkeys_open(pools, mapping->rkeys, runs, count,
			     request->access, RS_RKEY_FOR_REQUEST);
}

/* With no @costs it is not timed. */
static int map_by(struct rs_fmr *fmr, const struct request *request,
		  enum fi_rdmastor_way way, struct rs_costs *costs,
		  struct rs_fmr_mapping **out)
{
	uint64_t start = costs ? rs_now() : 0;
	struct rs_fmr_mapping *mapping = mapping_alloc(fmr, request, way);
	struct iovec view = request->list.runs[0];
	size_t count;
	int err = 0;

	if (!mapping)
		return -ENOMEM;
	mapping->costs = costs;
	count = mapping->public.chunk_count;
	if (way == FI_RDMASTOR_WAY_BOUNCE)
		err = copy_in(mapping, request, &view);
	else if (way == FI_RDMASTOR_WAY_ALIAS)
		err = take_alias(mapping, request, &view);
	if (!err)
		err = open_rkeys(mapping, request,
				 count > 1 ? request->list.runs : &view);
	if (err) {
		mapping_free(mapping);
		return err;
	}

	for (size_t i = 0; i < count; i++)
		((struct fi_rma_iov *)mapping->public.chunks)[i] =
			rs_rkey_rma_iov(&mapping->rkeys[i]);
	/* Each further chunk costs the peer one more READ or WRITE. */
	if (costs)
		mapping->cost = rs_now() - start +
				(count - 1) * fmr->pools->windows.read_cost;
	*out = mapping;
	return 0;
}

/* Then a copy cannot pay, whatever merging has cost while it had to pin. */
static bool is_pinned(struct rs_mr_pools *pools, struct iovec run)
{
	return pools->windows.type &&
	       rs_mr_is_cached(pools, rs_range_of(run),
			       RS_MR_STRICT |
				       (pools->windows.bounded ? 0 :
								 RS_MR_EXACT));
}

/* To trust a cached MR of the application's memory takes a system call. */
static bool is_cheap_to_copy(struct rs_mr_pools *pools,
			     const struct rs_run_list *list)
{
	return list->bytes <= CHEAP_COPY && pools->device &&
	       (list->count > 1 || !rs_range_find(&pools->cache.areas,
						  rs_range_of(list->runs[0])));
}

static int map_cheapest(struct rs_fmr *fmr, const struct request *request,
			struct rs_fmr_mapping **mapping)
{
	const struct rs_run_list *list = &request->list;
	unsigned int ways = request->ways;
	enum fi_rdmastor_way way;
	struct rs_costs *costs;
	int err;

	if (is_cheap_to_copy(fmr->pools, list))
		return map_by(fmr, request, FI_RDMASTOR_WAY_BOUNCE, NULL,
			      mapping);
	costs = rs_map_policy_costs(&fmr->policy, list->count, list->bytes);
	/* For one run, these two are only slower ways to merge. */
	if (list->count == 1)
		ways &= ~(WAY(ALIAS) | WAY(CHUNKS));
	if (list->count == 1 && is_pinned(fmr->pools, list->runs[0]))
		ways = WAY(MERGE);
	if (ways & WAY(ALIAS) && !request->alias &&
	    !rs_alias_would_pay(&fmr->aliases, list))
		ways &= ~WAY(ALIAS);

	way = rs_map_policy_pick(costs, ways);
	err = map_by(fmr, request, way, costs, mapping);
	if (err && way != FI_RDMASTOR_WAY_BOUNCE)
		err = map_by(fmr, request, FI_RDMASTOR_WAY_BOUNCE, costs,
			     mapping);
	return err;
}

static void find_ways(struct rs_fmr *fmr, struct request *request,
		      const struct fi_rdmastor_map_attr *attr)
{
	struct rs_run_list *list = &request->list;
	bool may_alias = attr->way == FI_RDMASTOR_WAY_ALIAS ||
			 (attr->way == FI_RDMASTOR_WAY_AUTO && list->count > 1);

	for (size_t i = 0; i < list->count; i++)
		list->bytes += list->runs[i].iov_len;
	request->ways = WAY(BOUNCE);
	if (list->count == 1)
		request->ways |= WAY(MERGE);
	if (list->count <= rs_max(attr->max_chunks, 1))
		request->ways |= WAY(CHUNKS);
	if (may_alias && rs_alias_fits(fmr->pools, list)) {
		request->ways |= WAY(ALIAS);
		request->alias = rs_alias_find(&fmr->aliases, list);
	}
}

static void count_way(struct fi_rdmastor_counters *counters, uint64_t way)
{
	counters->maps_merged += way == FI_RDMASTOR_WAY_MERGE;
	counters->maps_aliased += way == FI_RDMASTOR_WAY_ALIAS;
	counters->maps_bounced += way == FI_RDMASTOR_WAY_BOUNCE;
	counters->maps_chunked += way == FI_RDMASTOR_WAY_CHUNKS;
}

int rs_fmr_map(struct rs_fmr *fmr, const struct fi_rdmastor_map_attr *attr,
	       unsigned int access, bool of_type_2,
	       struct rs_fmr_mapping **mapping)
{
	struct iovec runs[FI_RDMASTOR_MAX_PIECES];
	struct request request = { .list.runs = runs,
				   .access = access,
				   .of_type_2 = of_type_2 };
	struct rs_mr_pools *pools = fmr->pools;
	int err;

	request.list.count = rs_join_pieces(runs, attr->pieces,
					    attr->piece_count);
	find_ways(fmr, &request, attr);
	if (attr->way && !(request.ways & 1U << attr->way))
		return -EOPNOTSUPP;
	if (fmr->open >= pools->options->fmr_mappings)
		return -EAGAIN;

	/* Count it first: binding drops the lock. */
	fmr->open++;
	err = attr->way ? map_by(fmr, &request, (enum fi_rdmastor_way)attr->way,
				 rs_map_policy_costs(&fmr->policy,
						     request.list.count,
						     request.list.bytes),
				 mapping) :
			  map_cheapest(fmr, &request, mapping);
	if (!err) {
		count_way(&pools->counters, (*mapping)->public.way);
		return 0;
	}
	/* If other mappings are in the way, releasing them will help. */
	if (--fmr->open && err == -ENOMEM &&
	    request.list.bytes <= rs_sub_sat(pools->limit, pools->buffer_bytes))
		return -EAGAIN;
	/* With none open, there would be no release to wait for. */
	return err == -EAGAIN && !fmr->open ? -ENOSPC : err;
}

void rs_fmr_release(struct rs_fmr_mapping *mapping)
{
	struct rs_fmr *fmr = mapping->fmr;
	uint64_t start = mapping->costs ? rs_now() : 0;

	rs_rkeys_close(fmr->pools, mapping->rkeys, mapping->public.chunk_count);
	copy_out(mapping);
	if (mapping->costs)
		rs_map_policy_learn(mapping->costs,
				    (enum fi_rdmastor_way)mapping->public.way,
				    mapping->cost + rs_now() - start);
	mapping_free(mapping);
	fmr->open--;
}
