/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Mappings whose keys are type 2 MWs on a raw endpoint's connection. The keys
 * die with that, but the mapping may outlive the endpoint.
 *
 * A key that the peer leaves valid has to be freed, which is a slow command on
 * an adapter. No protocol says beforehand whether a server invalidates, so one
 * that has not done so after several chances gets no more such keys.
 */
#include "fi/call.h"
#include "proto/raw.h"

#define CHANCES 16

struct peer_keys {
	/* NULL once it has closed. */
	struct rs_fi_ep *ep;
	struct rs_list link;
	struct rs_mw2 mw2s[];
};

/* Soft-RoCE can bind on a connection only within one host; see hw/cm.c. */
int rs_fi_check_map(struct fid_ep *fid, const void *addr)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	const struct rs_rail *rail = &ep->domain->core.rail;
	union rs_addr peer;

	if (!addr || rs_addr_set(&peer, addr, SIZE_MAX))
		return -FI_EINVAL;
	rs_fi_domain_canonicalize(ep->domain, &peer);
	if (ep->type != RS_EP_RAW || !rail->pools.transfer_windows ||
	    (rail->device.limits.is_soft_roce &&
	     !rs_addr_same_host(&ep->domain->addr, &peer)))
		return -FI_EOPNOTSUPP;
	return 0;
}

static int map(struct rs_fi_domain *domain,
	       const struct fi_rdmastor_map_attr *attr,
	       struct rs_fmr_mapping **out)
{
	int err;

	rs_guard_inner(&domain->core.rail.pools.lock);
	err = rs_fmr_map(domain->fmr, attr, rs_fi_remote_access(attr->access),
			 true, out);
	if (err)
		return err;
	(*out)->owner =
		malloc(sizeof(struct peer_keys) +
		       (*out)->public.chunk_count * sizeof(struct rs_mw2));
	if ((*out)->owner)
		return 0;
	/* Nothing has been posted, so this keeps the lock. */
	rs_fmr_release(*out);
	return -FI_ENOMEM;
}

int rs_fi_map_for_peer(struct rs_fi_ep *ep,
		       const struct fi_rdmastor_map_attr *attr,
		       struct fi_rdmastor_mapping **out)
{
	struct rs_fmr_mapping *mapping;
	struct peer_keys *keys;
	struct rs_peer *peer;
	int err;

	if (ep->type != RS_EP_RAW ||
	    !ep->domain->core.rail.pools.transfer_windows)
		return -FI_EOPNOTSUPP;
	if (!ep->enabled)
		return -FI_ENOTCONN;
	rs_guard_worker(ep);
	peer = ep->core.cm.peer;
	if (!peer->accepts_sends)
		return -FI_ENOTCONN;
	if (!peer->conn->limits.can_bind ||
	    (ep->cm.keys_left_valid >= CHANCES && !ep->cm.has_invalidated))
		return -FI_EOPNOTSUPP;
	err = map(ep->domain, attr, &mapping);
	if (err)
		return rs_fi_explain_reg_error(ep->domain, err);

	keys = mapping->owner;
	keys->ep = ep;
	rs_list_append(&ep->cm.peer_keys, &keys->link);
	for (size_t i = 0; i < mapping->public.chunk_count; i++)
		rs_mw2_bind(&keys->mw2s[i], peer, &mapping->rkeys[i]);
	*out = &mapping->public;
	return 0;
}

/* Freeing the keys counts against the way that was taken. */
static void close_keys(struct rs_fmr_mapping *mapping, struct peer_keys *keys)
{
	struct rs_fi_ep *ep = keys->ep;

	rs_guard_worker(ep);
	rs_list_unlink(&keys->link);
	for (size_t i = 0; i < mapping->public.chunk_count; i++) {
		uint64_t start;

		if (!keys->mw2s[i].peer) {
			ep->cm.has_invalidated = true;
			continue;
		}
		ep->cm.keys_left_valid++;
		start = rs_now();
		rs_mw2_close(&keys->mw2s[i], &ep->proto->worker);
		mapping->cost += rs_now() - start;
	}
}

void rs_fi_peer_keys_close(struct rs_fmr_mapping *mapping)
{
	struct peer_keys *keys = mapping->owner;

	if (keys->ep)
		close_keys(mapping, keys);
	free(keys);
}

void rs_fi_peer_keys_disown(struct rs_fi_ep *ep)
{
	while (!rs_list_empty(&ep->cm.peer_keys))
		rs_list_pop(&ep->cm.peer_keys, struct peer_keys, link)->ep =
			NULL;
}
