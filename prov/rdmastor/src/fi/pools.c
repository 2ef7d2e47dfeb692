/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The calls of fi_ext_rdmastor.h. */
#include "fi/ep.h"

/* The size of the first released version, which every caller must fill in. */
#define FIRST_MAP_ATTR_SIZE \
	(offsetof(struct fi_rdmastor_map_attr, way) + sizeof(uint64_t))

static int alloc_pages(struct fid_domain *fid, void **pages, size_t count)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	int err;

	if (count && !pages)
		return -FI_EINVAL;
	rs_lock(&domain->core.rail.pools.lock);
	err = rs_pages_alloc(&domain->fmr->pages, pages, count);
	rs_unlock(&domain->core.rail.pools.lock);
	return err;
}

static int free_pages(struct fid_domain *fid, void *const *pages, size_t count)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	int err;

	if (count && !pages)
		return -FI_EINVAL;
	rs_lock(&domain->core.rail.pools.lock);
	err = rs_pages_free(&domain->fmr->pages, pages, count);
	rs_unlock(&domain->core.rail.pools.lock);
	return err;
}

static bool can_expose(const struct iovec *pieces, size_t count,
		       uint64_t access)
{
	if (!count || !access || access & ~RS_REMOTE_ACCESS ||
	    !rs_fi_pieces_are_sound(pieces, count))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!pieces[i].iov_len)
			return false;
	return true;
}

int rs_fi_window_create(struct rs_fi_domain *domain, struct iovec range,
			uint64_t access, struct rs_fi_window **window)
{
	if (!can_expose(&range, 1, access))
		return -FI_EINVAL;
	*window = calloc(1, sizeof(**window));
	if (!*window)
		return -FI_ENOMEM;
	(*window)->domain = domain;
	return 0;
}

int rs_fi_window_publish(struct rs_fi_window *window, int err,
			 struct fi_rdmastor_window **out)
{
	if (err) {
		rs_fi_explain_pinning(window->domain, err);
		free(window);
		return err;
	}
	window->domain->users++;
	window->public.size = sizeof(window->public);
	window->public.chunk = rs_rkey_rma_iov(&window->mw2.rkey);
	*out = &window->public;
	return 0;
}

static int grant_window(struct fid_domain *fid, void *buf, size_t len,
			uint64_t access, struct fi_rdmastor_window **out)
{
	struct rs_mr_pools *pools = &rs_fi_object(fid, domain)->core.rail.pools;
	const struct iovec range = { buf, len };
	struct rs_fi_window *window;
	int err = out ? rs_fi_window_create(rs_fi_object(fid, domain), range,
					    access, &window) :
			-FI_EINVAL;

	if (err)
		return err;
	rs_lock(&pools->lock);
	err = rs_rkeys_open(pools, &window->mw2.rkey, &range, 1,
			    rs_fi_remote_access(access));
	rs_unlock(&pools->lock);
	return rs_fi_window_publish(window, err, out);
}

static int revoke_window(struct fi_rdmastor_window *public)
{
	struct rs_fi_window *window;

	if (!public)
		return -FI_EINVAL;
	window = rs_container_of(public, struct rs_fi_window, public);
	if (window->ep) {
		struct rs_worker *worker = &window->ep->proto->worker;

		rs_lock(&worker->lock);
		rs_mw2_close(&window->mw2, worker);
		rs_unlock(&worker->lock);
		window->ep->users--;
	} else {
		struct rs_mr_pools *pools = &window->domain->core.rail.pools;

		rs_lock(&pools->lock);
		rs_rkeys_close(pools, &window->mw2.rkey, 1);
		rs_unlock(&pools->lock);
	}
	rs_fi_domain_unuse(window->domain);
	free(window);
	return 0;
}

/* A caller built against a later header must leave the newer fields zero. */
static bool asks_nothing_new(const struct fi_rdmastor_map_attr *attr)
{
	for (size_t at = sizeof(*attr); at < attr->size; at++)
		if (((const char *)attr)[at])
			return false;
	return true;
}

static int map_pieces(struct fid_domain *fid,
		      const struct fi_rdmastor_map_attr *attr,
		      struct fi_rdmastor_mapping **out)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	struct rs_fmr_mapping *mapping;
	int err;

	if (!out || !attr || attr->size < FIRST_MAP_ATTR_SIZE ||
	    !asks_nothing_new(attr) || attr->way >= RS_WAYS ||
	    attr->piece_count > FI_RDMASTOR_MAX_PIECES ||
	    !can_expose(attr->pieces, attr->piece_count, attr->access))
		return -FI_EINVAL;

	rs_lock(&domain->core.rail.pools.lock);
	err = rs_fmr_map(domain->fmr, attr, rs_fi_remote_access(attr->access),
			 &mapping);
	rs_fi_explain_pinning(domain, err);
	rs_unlock(&domain->core.rail.pools.lock);
	if (!err)
		*out = &mapping->public;
	return err;
}

static int release_mapping(struct fi_rdmastor_mapping *public)
{
	struct rs_fmr_mapping *mapping;
	struct rs_lock *lock;

	if (!public)
		return -FI_EINVAL;
	mapping = rs_container_of(public, struct rs_fmr_mapping, public);
	lock = &mapping->fmr->pools->lock;
	rs_lock(lock);
	rs_fmr_release(mapping);
	rs_unlock(lock);
	return 0;
}

static int read_counters(struct fid_domain *fid,
			 struct fi_rdmastor_counters *out)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	struct rs_mr_pools *pools = &domain->core.rail.pools;
	struct fi_rdmastor_counters now;

	if (!out || out->size < sizeof(out->size))
		return -FI_EINVAL;
	rs_lock(&domain->core.rail.pools.lock);
	rs_mr_cache_sync(pools);
	now = pools->counters;
	now.cache_entries = pools->cache.count;
	now.pinned_bytes = pools->pinned_bytes;
	now.mappings_open = domain->fmr->open;
	now.pages_allocated = domain->fmr->pages.count -
			      domain->fmr->pages.free_count;
	rs_unlock(&domain->core.rail.pools.lock);

	now.size = rs_min(out->size, sizeof(now));
	memcpy(out, &now, now.size);
	return 0;
}

static const struct fi_rdmastor_pool_ops pool_ops = {
	.size = sizeof(struct fi_rdmastor_pool_ops),
	.alloc_pages = alloc_pages,
	.free_pages = free_pages,
	.grant = grant_window,
	.revoke = revoke_window,
	.map = map_pieces,
	.release = release_mapping,
	.read_counters = read_counters,
};

int rs_fi_pools_open(struct fid *fid, const char *name, uint64_t flags,
		     void **ops, void *context)
{
	return rs_fi_give_ops(name, flags, ops, FI_RDMASTOR_POOL_OPS,
			      &pool_ops);
}
