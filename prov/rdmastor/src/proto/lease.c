/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/os.h"
#include "proto/raw.h"

/* A bind can be stuck behind a send for which the peer has no receive. */
#define STUCK_MSEC 5000

static void change(struct rs_lease *lease,
		   void (*how)(struct rs_mem *mem, struct rs_grant *grant))
{
	struct rs_channel *channel = &lease->raw->channel;
	struct rs_mem *mem = rs_ep_mem(rs_channel_ep(channel));

	rs_lock_inner(&mem->lock);
	how(mem, &lease->grant);
	rs_unlock_inner(&mem->lock);
	if (lease->grant.state != RS_GRANT_DEAD)
		return;
	rs_list_remove(&lease->bind.link);
	rs_channel_note_rdma(channel);
	rs_list_cut(&lease->link);
	lease->raw = NULL;
}

int rs_lease_open(struct rs_lease *lease, struct rs_conn *conn,
		  struct rs_range range, unsigned int access)
{
	struct rs_mem *mem = &conn->engine->domain->mem;
	struct rs_raw *raw = rs_raw_of(conn);
	int err;

	rs_lock_inner(&mem->lock);
	err = rs_grant_lease(mem, &lease->grant, range, access);
	rs_unlock_inner(&mem->lock);
	if (err)
		return err;

	lease->raw = raw;
	lease->bind.grant = &lease->grant;
	rs_list_append(&raw->leases, &lease->link);
	/* Binds go ahead of all sequences. */
	rs_list_append(&raw->channel.binds, &lease->bind.link);
	rs_channel_note_rdma(&raw->channel);
	rs_conn_pump(conn);
	return 0;
}

void rs_lease_close(struct rs_lease *lease, struct rs_engine *engine)
{
	uint64_t deadline = rs_now() + STUCK_MSEC * RS_MSEC;

	if (lease->raw)
		change(lease, rs_grant_revoke);
	while (lease->raw) {
		if (rs_now() > deadline)
			rs_conn_fail(&lease->raw->channel.conn, -ETIMEDOUT);
		rs_engine_progress(engine);
		if (lease->raw)
			rs_engine_pause(engine);
	}
}

void rs_lease_bound(struct rs_bind *bind)
{
	change(rs_container_of(bind, struct rs_lease, bind), rs_grant_bound);
}

/*
 * If this overtakes the bind's completion, closing the lease frees the window.
 */
void rs_lease_invalidated(struct rs_raw *raw, uint32_t key)
{
	struct rs_lease *lease;

	rs_list_for_each(lease, &raw->leases, struct rs_lease, link) {
		if (lease->grant.key == key &&
		    lease->grant.state == RS_GRANT_OPEN) {
			change(lease, rs_grant_invalidated);
			return;
		}
	}
}

void rs_lease_abandon_all(struct rs_raw *raw)
{
	struct rs_lease *lease;

	rs_list_for_each_safe(lease, &raw->leases, struct rs_lease, link)
		change(lease, rs_grant_abandon);
}
