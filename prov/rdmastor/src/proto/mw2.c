/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/os.h"
#include "proto/raw.h"

/* A bind can be stuck behind a send for which the peer has no receive. */
#define STUCK_MSEC 5000

static void change(struct rs_mw2 *mw2,
		   void (*how)(struct rs_mr_pools *pools, struct rs_rkey *rkey))
{
	struct rs_channel *channel = &mw2->raw->channel;
	struct rs_mr_pools *pools = rs_proto_pools(rs_channel_proto(channel));

	rs_lock_inner(&pools->lock);
	how(pools, &mw2->rkey);
	rs_unlock_inner(&pools->lock);
	if (mw2->rkey.state != RS_RKEY_DEAD)
		return;
	rs_list_remove(&mw2->bind.link);
	rs_channel_note_rdma(channel);
	rs_list_unlink(&mw2->link);
	mw2->raw = NULL;
}

int rs_mw2_open(struct rs_mw2 *mw2, struct rs_conn *conn, struct rs_range range,
		unsigned int access)
{
	struct rs_mr_pools *pools = &conn->worker->domain->pools;
	struct rs_raw *raw = rs_raw_of(conn);
	int err;

	rs_lock_inner(&pools->lock);
	err = rs_rkey_open_mw2(pools, &mw2->rkey, range, access);
	rs_unlock_inner(&pools->lock);
	if (err)
		return err;

	mw2->raw = raw;
	mw2->bind.rkey = &mw2->rkey;
	rs_list_append(&raw->mw2s, &mw2->link);
	/* Binds go ahead of all sequences. */
	rs_list_append(&raw->channel.binds, &mw2->bind.link);
	rs_channel_note_rdma(&raw->channel);
	rs_conn_tx_progress(conn);
	return 0;
}

void rs_mw2_close(struct rs_mw2 *mw2, struct rs_worker *worker)
{
	uint64_t deadline = rs_now() + STUCK_MSEC * RS_MSEC;

	if (mw2->raw)
		change(mw2, rs_rkey_revoke);
	while (mw2->raw) {
		if (rs_now() > deadline)
			rs_conn_fail(&mw2->raw->channel.conn, -ETIMEDOUT);
		rs_worker_progress(worker);
		if (mw2->raw)
			rs_worker_pause(worker);
	}
}

void rs_mw2_bound(struct rs_bind *bind)
{
	change(rs_container_of(bind, struct rs_mw2, bind), rs_rkey_bound);
}

/*
 * If this overtakes the bind's completion, closing the lease frees the window.
 */
void rs_mw2_invalidated(struct rs_raw *raw, uint32_t key)
{
	struct rs_mw2 *mw2;

	rs_list_for_each(mw2, &raw->mw2s, struct rs_mw2, link) {
		if (mw2->rkey.key == key && mw2->rkey.state == RS_RKEY_OPEN) {
			change(mw2, rs_rkey_invalidated);
			return;
		}
	}
}

void rs_mw2_abandon_all(struct rs_raw *raw)
{
	struct rs_mw2 *mw2;

	rs_list_for_each_safe(mw2, &raw->mw2s, struct rs_mw2, link)
		change(mw2, rs_rkey_abandon);
}
