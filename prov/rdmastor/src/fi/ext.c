/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The domain's and the endpoint's calls in fi_ext_rdmastor.h. */
#include "fi/call.h"
#include "proto/send.h"

/* The size of the first released version, which every caller must fill in. */
#define FIRST_MAP_ATTR_SIZE \
	(offsetof(struct fi_rdmastor_map_attr, way) + sizeof(uint64_t))

struct window {
	struct fi_rdmastor_window public;
	struct rs_fi_domain *domain;
	struct rs_rkey rkey;
	/* These are set for a type 2 MW. */
	struct rs_fi_ep *ep;
	struct rs_mw2 mw2;
};

static int alloc_pages(struct fid_domain *fid, void **pages, size_t count)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);

	if (count && !pages)
		return -FI_EINVAL;
	rs_guard(&domain->core.rail.pools.lock);
	return rs_pages_alloc(&domain->fmr->pages, pages, count);
}

static int free_pages(struct fid_domain *fid, void *const *pages, size_t count)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);

	if (count && !pages)
		return -FI_EINVAL;
	rs_guard(&domain->core.rail.pools.lock);
	return rs_pages_free(&domain->fmr->pages, pages, count);
}

static bool can_expose(const struct iovec *pieces, size_t count,
		       uint64_t access)
{
	if (!count || !access || access & ~RS_REMOTE_ACCESS ||
	    !rs_fi_iov_is_valid(pieces, count))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!pieces[i].iov_len)
			return false;
	return true;
}

static int open_mw2(struct window *window, struct rs_fi_ep *ep,
		    const struct iovec *range, unsigned int access)
{
	struct rs_mr_pools *pools = rs_proto_pools(ep->proto);
	struct rs_peer *peer = ep->core.cm.peer;
	int err;

	if (!peer->accepts_sends)
		return -FI_ENOTCONN;
	rs_lock_inner(&pools->lock);
	err = rs_rkeys_open_mw2(pools, &window->rkey, range, 1, access);
	rs_unlock_inner(&pools->lock);
	if (!err)
		rs_mw2_bind(&window->mw2, peer, &window->rkey);
	return err;
}

/* With an @ep, the window is a type 2 MW on that endpoint's QP. */
static int open_window(struct rs_fi_domain *domain, struct rs_fi_ep *ep,
		       struct iovec range, uint64_t access,
		       struct fi_rdmastor_window **out)
{
	struct rs_mr_pools *pools = &domain->core.rail.pools;
	unsigned int remote = rs_fi_remote_access(access);
	struct window *window;
	int err;

	if (!out || !can_expose(&range, 1, access))
		return -FI_EINVAL;
	window = calloc(1, sizeof(*window));
	if (!window)
		return -FI_ENOMEM;

	/* Held while the rkey is read, since any thread may post the bind. */
	rs_guard(ep ? &ep->proto->worker.lock : &pools->lock);
	if (ep)
		err = open_mw2(window, ep, &range, remote);
	else
		err = rs_rkeys_open(pools, &window->rkey, &range, 1, remote,
				    RS_RKEY_FOR_REQUEST);
	if (err) {
		free(window);
		return rs_fi_explain_reg_error(domain, err);
	}
	window->domain = domain;
	domain->users++;
	window->ep = ep;
	if (ep)
		ep->users++;
	window->public.size = sizeof(window->public);
	window->public.chunk = rs_rkey_rma_iov(&window->rkey);
	*out = &window->public;
	return 0;
}

static int grant_window(struct fid_domain *fid, void *buf, size_t len,
			uint64_t access, struct fi_rdmastor_window **out)
{
	return open_window(rs_fi_object(fid, domain), NULL,
			   (struct iovec){ buf, len }, access, out);
}

static int grant_mw2(struct fid_ep *fid, void *buf, size_t len, uint64_t access,
		     struct fi_rdmastor_window **out)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);

	if (ep->type != RS_EP_RAW)
		return -FI_EOPNOTSUPP;
	if (!ep->enabled)
		return -FI_ENOTCONN;
	return open_window(ep->domain, ep, (struct iovec){ buf, len }, access,
			   out);
}

static int revoke_window(struct fi_rdmastor_window *public)
{
	struct window *window;

	if (!public)
		return -FI_EINVAL;
	window = rs_container_of(public, struct window, public);
	if (window->ep) {
		struct rs_worker *worker = &window->ep->proto->worker;

		rs_lock(&worker->lock);
		rs_mw2_close(&window->mw2, worker);
		rs_unlock(&worker->lock);
		window->ep->users--;
	} else {
		struct rs_mr_pools *pools = &window->domain->core.rail.pools;

		rs_guard(&pools->lock);
		rs_rkeys_close(pools, &window->rkey, 1);
	}
	window->domain->users--;
	free(window);
	return 0;
}

/* A caller built against a later header must leave the newer fields zero. */
static bool tail_is_zero(const struct fi_rdmastor_map_attr *attr)
{
	for (size_t at = sizeof(*attr); at < attr->size; at++)
		if (((const char *)attr)[at])
			return false;
	return true;
}

static bool can_map(const struct fi_rdmastor_map_attr *attr)
{
	return attr && attr->size >= FIRST_MAP_ATTR_SIZE &&
	       tail_is_zero(attr) && attr->way < RS_WAYS &&
	       attr->piece_count <= FI_RDMASTOR_MAX_PIECES &&
	       can_expose(attr->pieces, attr->piece_count, attr->access);
}

static int map_pieces(struct fid_domain *fid,
		      const struct fi_rdmastor_map_attr *attr,
		      struct fi_rdmastor_mapping **out)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	struct rs_fmr_mapping *mapping;
	int err;

	if (!out || !can_map(attr))
		return -FI_EINVAL;

	rs_guard(&domain->core.rail.pools.lock);
	err = rs_fmr_map(domain->fmr, attr, rs_fi_remote_access(attr->access),
			 false, &mapping);
	if (!err)
		*out = &mapping->public;
	return rs_fi_explain_reg_error(domain, err);
}

static int map_for_peer(struct fid_ep *fid,
			const struct fi_rdmastor_map_attr *attr,
			struct fi_rdmastor_mapping **out)
{
	return out && can_map(attr) ?
		       rs_fi_map_for_peer(rs_fi_ep_of(fid), attr, out) :
		       -FI_EINVAL;
}

static int release_mapping(struct fi_rdmastor_mapping *public)
{
	struct rs_fmr_mapping *mapping;

	if (!public)
		return -FI_EINVAL;
	mapping = rs_container_of(public, struct rs_fmr_mapping, public);
	if (mapping->owner)
		rs_fi_peer_keys_close(mapping);
	rs_guard(&mapping->fmr->pools->lock);
	rs_fmr_release(mapping);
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
	rs_guard(&pools->lock);
	rs_mr_cache_sync(pools);
	now = pools->counters;
	now.cache_entries = pools->cache.count;
	now.pinned_bytes = pools->pinned_bytes;
	now.mappings_open = domain->fmr->open;
	now.pages_allocated = domain->fmr->pages.count -
			      domain->fmr->pages.free_count;

	now.size = rs_min(out->size, sizeof(now));
	memcpy(out, &now, now.size);
	return 0;
}

static int peer_room(struct fid_ep *fid, fi_addr_t addr,
		     struct fi_rdmastor_room *out)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	struct fi_rdmastor_room room;
	struct rs_peer *peer;
	int err;

	if (!out || out->size < sizeof(out->size))
		return -FI_EINVAL;
	if (!ep->enabled || ep->core.is_srx)
		return -FI_EOPBADSTATE;
	rs_guard_worker(ep);
	err = rs_fi_find_peer(ep, addr, &peer);
	if (err)
		return err;
	rs_peer_room(rs_proto_peer(peer), &room);
	room.size = rs_min(out->size, sizeof(room));
	memcpy(out, &room, room.size);
	return 0;
}

static const struct fi_rdmastor_ep_ops ep_ops = {
	.size = sizeof(struct fi_rdmastor_ep_ops),
	.peer_room = peer_room,
	.grant = grant_mw2,
	.check_map = rs_fi_check_map,
	.map = map_for_peer,
};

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

static int open_ops(const char *name, uint64_t flags, void **ops,
		    const char *our_name, const void *table)
{
	if (!name || strcmp(name, our_name) != 0)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	if (!ops)
		return -FI_EINVAL;
	*ops = (void *)table;
	return 0;
}

int rs_fi_domain_ops_open(struct fid *domain, const char *name, uint64_t flags,
			  void **ops, void *context)
{
	return open_ops(name, flags, ops, FI_RDMASTOR_POOL_OPS, &pool_ops);
}

int rs_fi_ep_ops_open(struct fid *ep, const char *name, uint64_t flags,
		      void **ops, void *context)
{
	return open_ops(name, flags, ops, FI_RDMASTOR_EP_OPS, &ep_ops);
}
