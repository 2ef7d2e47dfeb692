/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/sequence.h"

#include "base/probe.h"

/* Small enough that the next sequence's turn is never far off. */
#define LARGEST_REQUEST RS_MIB

_Static_assert(!IBV_WR_RDMA_WRITE, "zero stands for no special opcode");

void rs_seq_start(struct rs_channel *channel, struct rs_seq *seq,
		  struct fi_rma_iov *segments, size_t count)
{
	seq->segment = segments;
	seq->segments_left = count;
	seq->flushes |= !count;
	RS_PROBE(sequence_start, channel, seq, seq->writes, seq->offset);
	rs_list_append(&channel->sequences, &seq->link);
	rs_channel_note_rdma(channel);
}

/* A WRITE stays whole if it can: only then is all of it checked at once. */
static size_t largest_request(const struct rs_mr_pools *pools,
			      const struct rs_seq *seq)
{
	if (rs_seq_is_send(seq))
		return SIZE_MAX;
	return seq->writes ?
		       rs_pools_chunk_size(pools) :
		       rs_min(rs_pools_chunk_size(pools), LARGEST_REQUEST);
}

int rs_seq_pin(struct rs_mr_pools *pools, struct rs_mr_entry *local_mr,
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

void rs_seq_unpin(struct rs_mr_pools *pools, struct rs_mr_entry *mr)
{
	rs_lock_inner(&pools->lock);
	rs_mr_put(pools, mr);
	rs_unlock_inner(&pools->lock);
}

/*
 * Gives @work a pin or a buffer for as much of @len bytes as one request can
 * move. Returns false if it has to wait.
 */
static bool find_memory(struct rs_conn *conn, struct rs_seq *seq,
			struct rs_work *work, size_t len)
{
	struct rs_mr_pools *pools = &conn->engine->domain->pools;

	if (!seq->writes)
		len = rs_min(len, conn->qp.largest_read);
	else if (!rs_seq_is_send(seq))
		len = rs_min(len, conn->qp.largest_write);
	/* What fits one buffer is cheaper to copy than to look up. */
	if (len > RS_BUF_SIZE && seq->offset >= seq->bounce_until) {
		struct iovec part = rs_iov_at(seq->local, seq->offset);
		int err;

		part.iov_len = rs_min(rs_min(part.iov_len, len),
				      largest_request(pools, seq));
		work->rdma.len = part.iov_len;
		err = rs_seq_pin(pools, seq->mr, rs_range_of(part),
				 seq->writes ? 0 : RS_MR_WRITE, &work->rdma.mr);
		if (!err)
			return true;
		/*
		 * A request that is in flight may make room, and will pump us.
		 */
		if (err == -ENOMEM && conn->rdmas) {
			conn->rdma_lacks = RS_FOR_MEMLOCK;
			return false;
		}
		seq->bounce_until = seq->offset + LARGEST_REQUEST;
	}
	work->rdma.len = rs_min(len, RS_BUF_SIZE);
	work->buf = rs_conn_get_buf(conn);
	conn->engine->buffer_tally.for_rdma += !!work->buf;
	return work->buf;
}

static void build(const struct rs_seq *seq, struct rs_work *work,
		  struct rs_send_wr *wr)
{
	size_t offset = work->rdma.offset, len = work->rdma.len;
	struct ibv_sge local;

	if (!work->buf) {
		local = (struct ibv_sge){
			(uintptr_t)rs_iov_at(seq->local, offset).iov_base,
			(uint32_t)len, rs_mr_lkey(work->rdma.mr)
		};
	} else {
		local = rs_buf_sge(work->buf, len);
		if (seq->writes)
			rs_iov_gather(seq->local, offset, work->buf->data, len);
	}
	rs_wr_set(wr, seq->writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
		  local);
	rs_wr_set_remote(wr, seq->segment->addr + (offset - seq->offset),
			 (uint32_t)seq->segment->key);
}

static void advance(struct rs_seq *seq, size_t len)
{
	seq->offset += len;
	seq->segment->addr += len;
	seq->segment->len -= len;
	if (!seq->segment->len) {
		seq->segment++;
		seq->segments_left--;
		seq->guarded = false;
	}
}

static bool next_guard(struct rs_conn *conn, struct rs_seq *seq,
		       struct rs_work *work, struct rs_send_wr *wr)
{
	if (work->rdma.mr) {
		rs_seq_unpin(&conn->engine->domain->pools, work->rdma.mr);
		work->rdma.mr = NULL;
		if (!find_memory(conn, seq, work, 1))
			return false;
	}
	work->rdma.offset += seq->segment->len - 1;
	work->rdma.len = 1;
	build(seq, work, wr);
	/* A byte that it reads is not delivered. */
	work->rdma.len = 0;
	seq->guarded = true;
	return true;
}

static bool next_part(struct rs_conn *conn, struct rs_seq *seq,
		      struct rs_work *work, struct rs_send_wr *wr)
{
	if (!find_memory(conn, seq, work, seq->segment->len))
		return false;
	if (seq->guards && !seq->guarded && work->rdma.len < seq->segment->len)
		return next_guard(conn, seq, work, wr);

	if (work->buf && seq->offset < seq->bounce_until)
		conn->engine->stats.bytes_bounced += work->rdma.len;
	build(seq, work, wr);
	advance(seq, work->rdma.len);
	if (seq->last_opcode && !seq->segments_left)
		rs_wr_set_imm_or_inv(wr, seq->last_opcode, seq->immediate);
	return true;
}

static bool next_flush(struct rs_conn *conn, struct rs_seq *seq,
		       struct rs_work *work, struct rs_send_wr *wr)
{
	if (!find_memory(conn, seq, work, 0))
		return false;
	rs_wr_set(wr, IBV_WR_RDMA_READ, rs_buf_sge(work->buf, 1));
	rs_wr_set_remote(wr, 0, conn->flush_key);
	seq->flushes = false;
	return true;
}

static bool has_more(const struct rs_seq *seq)
{
	return seq->segments_left || seq->flushes;
}

bool rs_seq_next(struct rs_channel *channel, struct rs_work *work,
		 struct rs_send_wr *wr)
{
	struct rs_seq *seq = rs_list_first(&channel->sequences, struct rs_seq,
					   link);

	work->rdma.seq = seq;
	work->rdma.mr = NULL;
	work->rdma.offset = seq->offset;
	if (!(seq->segments_left ? next_part : next_flush)(&channel->conn, seq,
							   work, wr))
		return false;

	seq->in_flight++;
	rs_list_unlink(&seq->link);
	if (has_more(seq))
		rs_list_append(&channel->sequences, &seq->link);
	else if (seq->on_posted)
		seq->on_posted(seq);
	rs_channel_note_rdma(channel);
	return true;
}

/* Errors come only as the connection ends, after all that succeeded. */
void rs_seq_retire(struct rs_channel *channel, struct rs_work *work, int err)
{
	struct rs_seq *seq = work->rdma.seq;

	if (work->rdma.mr)
		rs_seq_unpin(rs_ep_pools(rs_channel_ep(channel)),
			     work->rdma.mr);
	if (err) {
		if (!seq->err || work->err)
			seq->err = err;
		return;
	}
	if (work->buf && !seq->writes)
		rs_iov_scatter(seq->local, work->rdma.offset, work->buf->data,
			       work->rdma.len);
	if (--seq->in_flight || has_more(seq))
		return;
	RS_PROBE(sequence_done, channel, seq, seq->writes, seq->offset);
	seq->on_done(seq);
}
