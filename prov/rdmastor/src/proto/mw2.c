/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The type 2 MWs of raw endpoints. */
#include "proto/raw.h"

/* A bind can be stuck behind a send for which the peer has no receive. */
#define STUCK_TIME (5000 * RS_MSEC)

static void change(struct rs_mw2 *mw2, rs_rkey_step *how)
{
	rs_rkey_change(rs_peer_proto(mw2->peer), mw2->bind.rkey, how);
	if (mw2->bind.rkey->state != RS_RKEY_DEAD)
		return;
	rs_list_remove(&mw2->bind.link);
	rs_peer_update_rdma(mw2->peer);
	rs_list_unlink(&mw2->link);
	mw2->peer = NULL;
}

static void on_bound(struct rs_bind *bind)
{
	change(rs_container_of(bind, struct rs_mw2, bind), rs_rkey_wr_done);
}

void rs_mw2_bind(struct rs_mw2 *mw2, struct rs_peer *base, struct rs_rkey *rkey)
{
	mw2->peer = rs_proto_peer(base);
	mw2->bind = (struct rs_bind){ .rkey = rkey, .done = on_bound };
	rs_list_append(&mw2->peer->mw2s, &mw2->link);
	rs_peer_queue_bind(mw2->peer, &mw2->bind);
	rs_conn_set_ready(base->conn);
}

void rs_mw2_close(struct rs_mw2 *mw2, struct rs_worker *worker)
{
	uint64_t deadline;

	if (!mw2->peer)
		return;
	change(mw2, rs_rkey_revoke);
	deadline = rs_now() + STUCK_TIME;
	while (mw2->peer) {
		if (rs_now() > deadline)
			rs_conn_fail(mw2->peer->base.conn, -ETIMEDOUT);
		rs_worker_progress(worker);
		if (mw2->peer)
			rs_worker_pause(worker);
	}
}

/* This shows that the bind has run, even if its completion is yet to come. */
void rs_mw2_invalidated(struct rs_proto_peer *peer, uint32_t rkey)
{
	struct rs_mw2 *mw2;

	rs_list_for_each(mw2, &peer->mw2s, struct rs_mw2, link) {
		if (mw2->bind.rkey->key != rkey || !mw2->bind.wqe)
			continue;
		if (mw2->bind.rkey->state == RS_RKEY_AWAITS_BIND)
			mw2->bind.wqe->rdma.bind = NULL;
		change(mw2, rs_rkey_invalidated);
		return;
	}
}

void rs_mw2_abandon_all(struct rs_proto_peer *peer)
{
	struct rs_mw2 *mw2;

	rs_list_for_each_safe(mw2, &peer->mw2s, struct rs_mw2, link)
		change(mw2, rs_rkey_abandon);
}
