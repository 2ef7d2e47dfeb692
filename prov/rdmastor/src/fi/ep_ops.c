/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The endpoint's calls in fi_ext_rdmastor.h. */
#include "fi/call.h"
#include "proto/send.h"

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
	rs_lock(&ep->proto->worker.lock);
	err = rs_fi_find_peer(ep, addr, &peer);
	if (!err)
		rs_peer_room(rs_proto_peer(peer), &room);
	rs_unlock(&ep->proto->worker.lock);
	if (err)
		return err;

	room.size = rs_min(out->size, sizeof(room));
	memcpy(out, &room, room.size);
	return 0;
}

static int grant_lease(struct fid_ep *fid, void *buf, size_t len,
		       uint64_t access, struct fi_rdmastor_window **out)
{
	const struct iovec range = { buf, len };
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	struct rs_fi_window *window;
	int err;

	if (ep->kind != RS_EP_RAW)
		return -FI_EOPNOTSUPP;
	if (!ep->enabled)
		return -FI_ENOTCONN;
	err = out ? rs_fi_window_create(ep->domain, range, access, &window) :
		    -FI_EINVAL;
	if (err)
		return err;

	window->ep = ep;
	rs_lock(&ep->proto->worker.lock);
	err = rs_mw2_open(&window->mw2, ep->core.cm.peer, rs_range_of(range),
			  rs_fi_remote_access(access));
	ep->users += !err;
	/* Under the lock, since any thread may be posting its bind. */
	err = rs_fi_window_publish(window, err, out);
	rs_unlock(&ep->proto->worker.lock);
	return err;
}

static const struct fi_rdmastor_ep_ops ep_ops = {
	.size = sizeof(struct fi_rdmastor_ep_ops),
	.peer_room = peer_room,
	.grant = grant_lease,
};

int rs_fi_ep_ops_open(struct fid *ep, const char *name, uint64_t flags,
		      void **ops, void *context)
{
	return rs_fi_give_ops(name, flags, ops, FI_RDMASTOR_EP_OPS, &ep_ops);
}
