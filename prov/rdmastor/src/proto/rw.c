/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/rw.h"

#include "base/probe.h"

/* Small enough that the next sequence's turn is never far off. */
#define LARGEST_REQUEST RS_MIB

_Static_assert(!IBV_WR_RDMA_WRITE, "zero stands for no special opcode");

void rs_rw_start(struct rs_channel *channel, struct rs_rw_ctx *rw,
		 struct fi_rma_iov *segments, size_t count)
{
	rw->segment = segments;
	rw->segments_left = count;
	rw->flushes |= !count;
	RS_PROBE(sequence_start, channel, rw, rw->writes, rw->offset);
	rs_list_append(&channel->rw_ctxs, &rw->link);
	rs_channel_note_rdma(channel);
}

/* A WRITE stays whole if it can: only then is all of it checked at once. */
static size_t largest_request(const struct rs_mr_pools *pools,
			      const struct rs_rw_ctx *rw)
{
	if (rs_rw_is_send(rw))
		return SIZE_MAX;
	return rw->writes ? rs_pools_chunk_size(pools) :
			    rs_min(rs_pools_chunk_size(pools), LARGEST_REQUEST);
}

int rs_rw_get_mr(struct rs_mr_pools *pools, struct rs_mr_entry *local_mr,
		 struct rs_range range, unsigned int flags,
		 struct rs_mr_entry **mr)
{
	int err = 0;

	rs_lock_inner(&pools->lock);
	if (local_mr && rs_range_covers(local_mr->range, range) &&
	    (local_mr->writable || !(flags & RS_MR_WRITE)))
		*mr = rs_mr_hold(local_mr);
	else
		err = rs_mr_get(pools, range, flags, mr);
	rs_unlock_inner(&pools->lock);
	return err;
}

void rs_rw_put_mr(struct rs_mr_pools *pools, struct rs_mr_entry *mr)
{
	rs_lock_inner(&pools->lock);
	rs_mr_put(pools, mr);
	rs_unlock_inner(&pools->lock);
}

/*
 * Gives @wqe a pin or a buffer for as much of @len bytes as one request can
 * move. Returns false if it has to wait.
 */
static bool find_memory(struct rs_conn *conn, struct rs_rw_ctx *rw,
			struct rs_wqe *wqe, size_t len)
{
	struct rs_mr_pools *pools = &conn->worker->domain->pools;

	if (!rw->writes)
		len = rs_min(len, conn->qp.largest_read);
	else if (!rs_rw_is_send(rw))
		len = rs_min(len, conn->qp.largest_write);
	/* What fits one buffer is cheaper to copy than to look up. */
	if (len > RS_BUF_SIZE && rw->offset >= rw->bounce_until) {
		struct iovec part = rs_iov_at(rw->local, rw->offset);
		int err;

		part.iov_len = rs_min(rs_min(part.iov_len, len),
				      largest_request(pools, rw));
		wqe->rdma.len = part.iov_len;
		err = rs_rw_get_mr(pools, rw->mr, rs_range_of(part),
				   rw->writes ? 0 : RS_MR_WRITE, &wqe->rdma.mr);
		if (!err)
			return true;
		/*
		 * A request that is in flight may make room, and will pump us.
		 */
		if (err == -ENOMEM && conn->rdmas) {
			conn->rdma_lacks = RS_FOR_MEMLOCK;
			return false;
		}
		rw->bounce_until = rw->offset + LARGEST_REQUEST;
	}
	wqe->rdma.len = rs_min(len, RS_BUF_SIZE);
	wqe->buf = rs_conn_get_buf(conn);
	conn->worker->buffer_tally.for_rdma += !!wqe->buf;
	return wqe->buf;
}

static void build(const struct rs_rw_ctx *rw, struct rs_wqe *wqe,
		  struct rs_send_wr *wr)
{
	size_t offset = wqe->rdma.offset, len = wqe->rdma.len;
	struct ibv_sge local;

	if (!wqe->buf) {
		local = (struct ibv_sge){
			(uintptr_t)rs_iov_at(rw->local, offset).iov_base,
			(uint32_t)len, rs_mr_lkey(wqe->rdma.mr)
		};
	} else {
		local = rs_buf_sge(wqe->buf, len);
		if (rw->writes)
			rs_iov_gather(rw->local, offset, wqe->buf->data, len);
	}
	rs_wr_set(wr, rw->writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, local);
	rs_wr_set_remote(wr, rw->segment->addr + (offset - rw->offset),
			 (uint32_t)rw->segment->key);
}

static void advance(struct rs_rw_ctx *rw, size_t len)
{
	rw->offset += len;
	rw->segment->addr += len;
	rw->segment->len -= len;
	if (!rw->segment->len) {
		rw->segment++;
		rw->segments_left--;
		rw->guarded = false;
	}
}

static bool next_guard(struct rs_conn *conn, struct rs_rw_ctx *rw,
		       struct rs_wqe *wqe, struct rs_send_wr *wr)
{
	if (wqe->rdma.mr) {
		rs_rw_put_mr(&conn->worker->domain->pools, wqe->rdma.mr);
		wqe->rdma.mr = NULL;
		if (!find_memory(conn, rw, wqe, 1))
			return false;
	}
	wqe->rdma.offset += rw->segment->len - 1;
	wqe->rdma.len = 1;
	build(rw, wqe, wr);
	/* A byte that it reads is not delivered. */
	wqe->rdma.len = 0;
	rw->guarded = true;
	return true;
}

static bool next_part(struct rs_conn *conn, struct rs_rw_ctx *rw,
		      struct rs_wqe *wqe, struct rs_send_wr *wr)
{
	if (!find_memory(conn, rw, wqe, rw->segment->len))
		return false;
	if (rw->guards && !rw->guarded && wqe->rdma.len < rw->segment->len)
		return next_guard(conn, rw, wqe, wr);

	if (wqe->buf && rw->offset < rw->bounce_until)
		conn->worker->stats.bytes_bounced += wqe->rdma.len;
	build(rw, wqe, wr);
	advance(rw, wqe->rdma.len);
	if (rw->last_opcode && !rw->segments_left)
		rs_wr_set_imm_or_inv(wr, rw->last_opcode, rw->immediate);
	return true;
}

static bool next_flush(struct rs_conn *conn, struct rs_rw_ctx *rw,
		       struct rs_wqe *wqe, struct rs_send_wr *wr)
{
	if (!find_memory(conn, rw, wqe, 0))
		return false;
	rs_wr_set(wr, IBV_WR_RDMA_READ, rs_buf_sge(wqe->buf, 1));
	rs_wr_set_remote(wr, 0, conn->flush_key);
	rw->flushes = false;
	return true;
}

static bool has_more(const struct rs_rw_ctx *rw)
{
	return rw->segments_left || rw->flushes;
}

bool rs_rw_next(struct rs_channel *channel, struct rs_wqe *wqe,
		struct rs_send_wr *wr)
{
	struct rs_rw_ctx *rw = rs_list_first(&channel->rw_ctxs,
					     struct rs_rw_ctx, link);

	wqe->rdma.rw = rw;
	wqe->rdma.mr = NULL;
	wqe->rdma.offset = rw->offset;
	if (!(rw->segments_left ? next_part : next_flush)(&channel->conn, rw,
							  wqe, wr))
		return false;

	rw->in_flight++;
	rs_list_unlink(&rw->link);
	if (has_more(rw))
		rs_list_append(&channel->rw_ctxs, &rw->link);
	else if (rw->on_posted)
		rw->on_posted(rw);
	rs_channel_note_rdma(channel);
	return true;
}

/* Errors come only as the connection ends, after all that succeeded. */
void rs_rw_retire(struct rs_channel *channel, struct rs_wqe *wqe, int err)
{
	struct rs_rw_ctx *rw = wqe->rdma.rw;

	if (wqe->rdma.mr)
		rs_rw_put_mr(rs_proto_pools(rs_channel_proto(channel)),
			     wqe->rdma.mr);
	if (err) {
		if (!rw->err || wqe->err)
			rw->err = err;
		return;
	}
	if (wqe->buf && !rw->writes)
		rs_iov_scatter(rw->local, wqe->rdma.offset, wqe->buf->data,
			       wqe->rdma.len);
	if (--rw->in_flight || has_more(rw))
		return;
	RS_PROBE(sequence_done, channel, rw, rw->writes, rw->offset);
	rw->on_done(rw);
}
