/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/read.h"

/* Small enough that the next sequence's turn is never far off. */
#define LARGEST_READ RS_MIB

void rs_read_init(struct rs_read_seq *seq, const struct rs_iov *local,
		  void (*on_done)(struct rs_read_seq *seq))
{
	*seq = (struct rs_read_seq){ .local = local, .on_done = on_done };
	rs_list_init(&seq->link);
}

void rs_read_start(struct rs_channel *channel, struct rs_read_seq *seq,
		   uint64_t addr, uint32_t key, size_t len)
{
	seq->remote_addr = addr;
	seq->remote_key = key;
	seq->left = len;
	rs_list_append(&channel->reads, &seq->link);
	channel->conn.wants |= RS_WANT_READ;
}

/* Finds the next READ a place to land. Its length is zero if it must wait. */
static struct ibv_sge find_target(struct rs_conn *conn, struct rs_read_seq *seq,
				  struct rs_work *work)
{
	struct rs_mem *mem = &conn->engine->domain->mem;
	struct iovec part = rs_iov_at(seq->local, seq->offset);
	const struct ibv_sge wait = { 0 };
	int err;

	part.iov_len = rs_min(rs_min(part.iov_len, seq->left),
			      rs_min(rs_mem_piece(mem), LARGEST_READ));
	if (seq->offset >= seq->bounce_until) {
		err = rs_pin_get(mem, part, &work->read.pin);
		if (!err)
			return (struct ibv_sge){ (uintptr_t)part.iov_base,
						 (uint32_t)part.iov_len,
						 rs_pin_key(work->read.pin) };
		/* A READ that is in flight will make room, and pump us. */
		if (err == -ENOMEM && conn->reads)
			return wait;
		seq->bounce_until = seq->offset + LARGEST_READ;
	}

	work->buf = rs_conn_get_buf(conn);
	if (!work->buf)
		return wait;
	return rs_buf_sge(work->buf, rs_min(seq->left, RS_BUF_SIZE));
}

bool rs_read_next(struct rs_conn *conn, struct rs_work *work,
		  struct rs_send_wr *wr)
{
	struct rs_list *turns = &rs_channel_of(conn)->reads;
	struct rs_read_seq *seq = rs_list_first(turns, struct rs_read_seq,
						link);
	struct ibv_sge target = find_target(conn, seq, work);

	if (!target.length)
		return false;
	rs_wr_set(wr, IBV_WR_RDMA_READ, target);
	rs_wr_set_remote(wr, seq->remote_addr, seq->remote_key);
	work->read.seq = seq;
	work->read.offset = seq->offset;
	work->read.len = target.length;

	seq->in_flight++;
	seq->offset += target.length;
	seq->remote_addr += target.length;
	seq->left -= target.length;
	rs_list_remove(&seq->link);
	if (seq->left)
		rs_list_append(turns, &seq->link);
	else if (rs_list_empty(turns))
		conn->wants &= ~RS_WANT_READ;
	return true;
}

/* Errors come only as the connection ends, after every READ that succeeded. */
void rs_read_retire(struct rs_channel *channel, struct rs_work *work, int err)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_read_seq *seq = work->read.seq;

	if (!work->buf)
		rs_pin_put(rs_ep_mem(ep), work->read.pin);
	if (err)
		return;
	if (work->buf) {
		rs_iov_scatter(seq->local, work->read.offset, work->buf->data,
			       work->read.len);
		ep->engine.stats.bytes_bounced += work->read.len;
	}
	if (!--seq->in_flight && !seq->left)
		seq->on_done(seq);
}
