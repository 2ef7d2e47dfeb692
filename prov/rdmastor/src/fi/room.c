/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The endpoint's call in fi_ext_rdmastor.h. */
#include "fi/call.h"

static int peer_room(struct fid_ep *fid, fi_addr_t addr,
		     struct fi_rdmastor_room *out)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	struct fi_rdmastor_room room;
	struct rs_peer *peer;
	int err;

	if (!out || out->size < sizeof(out->size))
		return -FI_EINVAL;
	if (!ep->enabled)
		return -FI_EOPBADSTATE;
	rs_lock(&ep->core.engine.lock);
	err = rs_fi_find_peer(ep, addr, &peer);
	if (!err)
		rs_ep_peer_room(&ep->core, peer, &room);
	rs_unlock(&ep->core.engine.lock);
	if (err)
		return err;

	room.size = rs_min(out->size, sizeof(room));
	memcpy(out, &room, room.size);
	return 0;
}

static const struct fi_rdmastor_ep_ops room_ops = {
	.size = sizeof(struct fi_rdmastor_ep_ops),
	.peer_room = peer_room,
};

int rs_fi_room_open(struct fid *ep, const char *name, uint64_t flags,
		    void **ops, void *context)
{
	return rs_fi_give_ops(name, flags, ops, FI_RDMASTOR_EP_OPS, &room_ops);
}
