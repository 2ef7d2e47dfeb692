/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The send side of a connection: pulls work from the protocol as far as the
 * credits go, and posts it as one chain of WRs, with one doorbell.
 *
 * A completion also stands for all WQEs before it. So only the last of a chain
 * is signalled, and enough in between to keep the pipe full.
 *
 * While the replay list has anything, that goes first and nothing is pulled.
 * Only NOOPs and control frames pass it, so credits flow whatever it waits for.
 */
#include <string.h>

#include "base/iov.h"
#include "rc/ack.h"
#include "rc/control.h"
#include "rc/sq.h"

#define MAX_CHAIN 16

struct chain {
	size_t count;
	bool has_responses;
	struct rs_send_wr wr[MAX_CHAIN];
	/* The buffers of inline WRs, which are free once those are posted. */
	size_t inlined_count;
	struct rs_buf *inlined[MAX_CHAIN];
	/* These are linked in ahead of their frames, so one may come first. */
	size_t bind_count;
	struct rs_send_wr binds[RS_CONN_BINDS];
	struct rs_send_wr *first;
};

struct rs_buf *rs_rc_get_buf(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);
	struct rs_buf *buf = rs_sq_get_buf(conn);

	conn->iface->buffer_stats.for_rdma += !!buf;
	return buf;
}

/* For the WR that is being added, whose bytes are in the WQE's buffer. */
static void make_inline(struct chain *chain, struct rs_send_wr *wr,
			struct rs_wqe *wqe)
{
	wr->wr.send_flags = IBV_SEND_INLINE;
	chain->inlined[chain->inlined_count++] = wqe->buf;
	wqe->buf = NULL;
}

/* Nothing follows CLOSING, so that frame may take the last wire credit. */
static bool has_wire_credit(const struct rs_rc_conn *conn)
{
	const struct rs_credits *credits = &conn->rx_credits.credits;

	return rs_credits_can_send(credits) ||
	       (credits->held && conn->base.peer->notices &
					 ~conn->base.notices_sent &
					 RS_NOTICE_CLOSING);
}

/* Whether a frame has to go even if no request does. */
static inline bool is_response_due(const struct rs_rc_conn *conn)
{
	return conn->base.peer->pending & RS_PENDING_RESPONSE ||
	       rs_credits_noop_due(&conn->rx_credits.credits) ||
	       rs_conn_notice_is_due(&conn->base);
}

/* The next WQE, with a buffer, or NULL. */
static inline struct rs_rc_wqe *begin_frame(struct rs_rc_conn *conn,
					    enum rs_wqe_kind kind)
{
	struct rs_rc_wqe *wqe = conn->tail;

	wqe->base.buf = rs_sq_get_buf(conn);
	wqe->base.kind = kind;
	wqe->base.invalidate = 0;
	wqe->base.solicits = false;
	wqe->base.deliveries = 0;
	if (!wqe->base.buf)
		return NULL;
	rs_ack_note_frame(conn);
	return wqe;
}

static inline char *payload_of(const struct rs_rc_wqe *wqe)
{
	return wqe->base.buf->data + sizeof(struct rs_frame_header);
}

/* Whether the peer's progress thread has to be woken for the frame just paid.
 */
static inline bool needs_peer_soon(const struct rs_rc_conn *conn)
{
	return conn->solicits &&
	       (conn->rx_credits.credits.held <= 1 || rs_rc_is_stripe(conn));
}

/* @len bytes follow the header, and @flags is zero or RS_FRAME_CONTROL. */
RS_ALWAYS_INLINE void end_frame(struct rs_rc_conn *conn, struct chain *chain,
				struct rs_rc_wqe *wqe, size_t len,
				unsigned int flags)
{
	struct rs_send_wr *wr = &chain->wr[chain->count++];
	struct rs_stats *stats = &conn->base.worker->stats;
	size_t size = sizeof(struct rs_frame_header) + len;
	bool is_inline = size <= conn->inline_limit;
	char *bytes = wqe->base.buf->data;

	rs_assert(len <= RS_FRAME_ROOM);
	rs_sq_put_header(conn, bytes,
			 rs_credits_spend(&conn->rx_credits.credits,
					  len && !flags),
			 flags | (wqe->base.deliveries ? RS_FRAME_ACK : 0));
	stats->noops_sent += !len;
	stats->frames_inline += is_inline;

	rs_wr_set(wr, IBV_WR_SEND, rs_buf_sge(wqe->base.buf, size));
	if (rs_unlikely(wqe->base.invalidate))
		rs_wr_set_imm_or_inv(wr, IBV_WR_SEND_WITH_INV,
				     wqe->base.invalidate);
	if (is_inline)
		make_inline(chain, wr, &wqe->base);
	if (flags || wqe->base.solicits || needs_peer_soon(conn))
		wr->wr.send_flags |= IBV_SEND_SOLICITED;
	rs_sq_commit_send(conn, wr, wqe, wqe->base.kind, 1);

	wqe->kept = len && !flags ? rs_kept_create(conn, size) : NULL;
	if (!wqe->kept)
		return;
	wqe->kept->deliveries = wqe->base.deliveries;
	if (is_inline)
		rs_copy_short(wqe->kept->small, bytes, size);
	else
		wqe->kept->bytes = bytes;
}

/* The frame's completion stands for them, and one that fails has its wr_id. */
static void add_binds(struct chain *chain, const struct rs_wqe *wqe)
{
	struct rs_send_wr *bind = &chain->binds[chain->bind_count];
	struct rs_send_wr *frame = &chain->wr[chain->count];
	struct rs_rkey *rkey = wqe->binds;

	if (chain->count)
		frame[-1].wr.next = &bind->wr;
	else
		chain->first = bind;
	chain->bind_count += wqe->bind_count;
	for (unsigned int left = wqe->bind_count; left; left--, bind++) {
		rs_rkey_build_wr(rkey, bind);
		bind->wr.wr_id = (uintptr_t)wqe;
		rkey = rkey->next_bind;
	}
	bind[-1].wr.next = &frame->wr;
}

static RS_NEVER_INLINE bool add_frame(struct rs_rc_conn *conn,
				      struct chain *chain)
{
	struct rs_peer *peer = conn->base.peer;
	struct rs_rc_wqe *wqe;
	bool has_requests;
	size_t len;

	if (!has_wire_credit(conn) || conn->base.binds == RS_CONN_BINDS)
		return false;
	has_requests = peer->pending & RS_PENDING_REQUEST &&
		       rs_sq_admits_transfer(conn);
	if (!has_requests && !is_response_due(conn))
		return false;
	wqe = begin_frame(conn,
			  has_requests ? RS_WQE_REQUEST : RS_WQE_RESPONSE);
	if (!wqe)
		return false;
	chain->has_responses |= peer->pending & RS_PENDING_RESPONSE;
	len = conn->base.worker->upcalls->fill_frame(
		peer, &wqe->base, payload_of(wqe), RS_FRAME_ROOM);
	if (!has_requests && len) {
		conn->responses_after = rs_rc_last_request(conn);
		conn->responses_until = conn->session.sent + 1;
	}
	if (rs_unlikely(wqe->base.bind_count))
		add_binds(chain, &wqe->base);
	end_frame(conn, chain, wqe, len, 0);
	return true;
}

static void build_wr(const struct rs_rc_conn *conn, const struct rs_rdma *rdma,
		     uint32_t rkey, struct rs_send_wr *wr)
{
	static const enum ibv_wr_opcode opcodes[] = {
		[RS_OP_WRITE] = IBV_WR_RDMA_WRITE,
		[RS_OP_READ] = IBV_WR_RDMA_READ,
		[RS_OP_FLUSH] = IBV_WR_RDMA_READ,
		[RS_OP_WRITE_IMM] = IBV_WR_RDMA_WRITE_WITH_IMM,
		[RS_OP_SEND] = IBV_WR_SEND,
		[RS_OP_SEND_IMM] = IBV_WR_SEND_WITH_IMM,
		[RS_OP_SEND_INV] = IBV_WR_SEND_WITH_INV,
	};

	rs_wr_set(wr, opcodes[rdma->opcode],
		  (struct ibv_sge){ (uintptr_t)rdma->local.addr,
				    rdma->local.len, rdma->local.lkey });
	/* A READ is answered only once the WRITEs before it are in memory. */
	if (rdma->opcode == RS_OP_FLUSH)
		rs_wr_set_remote(wr, 0, conn->flush_key);
	else
		rs_wr_set_remote(wr, rdma->remote.addr, rkey);
	if (rdma->opcode >= RS_OP_WRITE_IMM)
		rs_wr_set_imm_or_inv(wr, wr->wr.opcode, rdma->imm);
}

static bool is_flag(const struct rs_rc_conn *conn, const struct rs_rdma *rdma)
{
	return rdma->opcode == RS_OP_WRITE &&
	       rdma->remote.span <= RS_FLAG_SIZE && conn->session.id;
}

/* Whether @rdma has its rkey, and if it is a flag, a wire credit. */
static bool can_post(struct rs_rc_conn *conn, const struct rs_rdma *rdma,
		     uint32_t *rkey)
{
	return rs_control_rkey(conn, rdma, rkey) &&
	       (!is_flag(conn, rdma) ||
		rs_credits_can_write(&conn->rx_credits.credits));
}

/*
 * Adds the immediate data by which the peer counts a small write. Only a poll
 * there returns its credit, so the last one wakes the peer's progress thread.
 */
static void count_flag(struct rs_rc_conn *conn, struct rs_rc_wqe *wqe,
		       struct rs_send_wr *wr)
{
	const struct rs_rdma *rdma = &wqe->rdma;
	struct rs_credit_update update =
		rs_credits_spend_on_write(&conn->rx_credits.credits);

	rs_sq_note_credits(conn);
	rs_wr_set_imm_or_inv(wr, IBV_WR_RDMA_WRITE_WITH_IMM, update.flags);
	if (update.flags)
		wr->wr.send_flags |= IBV_SEND_SOLICITED;
	wqe->kept = rs_kept_create(conn, rdma->local.len);
	wqe->kept->is_write = true;
	wqe->kept->write.remote = rdma->remote;
	memcpy(wqe->kept->write.data, rdma->local.addr, rdma->local.len);
}

static void end_rdma(struct rs_rc_conn *conn, struct chain *chain,
		     struct rs_rc_wqe *wqe, uint32_t rkey)
{
	struct rs_send_wr *wr = &chain->wr[chain->count++];
	const struct rs_rdma *rdma = &wqe->rdma;
	struct rs_conn *base = &conn->base;
	struct rs_stats *stats = &base->worker->stats;
	bool is_read;

	if (rdma->opcode == RS_OP_BIND_MW)
		rs_rkey_build_wr(wqe->base.rdma.bind->rkey, wr);
	else
		build_wr(conn, rdma, rkey, wr);
	is_read = wr->wr.opcode == IBV_WR_RDMA_READ;
	wqe->base.is_read = is_read;
	wqe->count_before = conn->session.sent;
	if (wqe->base.buf && !is_read && wr->sge.length <= conn->qp.inline_size)
		make_inline(chain, wr, &wqe->base);
	if (is_flag(conn, rdma))
		count_flag(conn, wqe, wr);

	base->reads += is_read;
	if (base->reads > conn->extremes.reads)
		conn->extremes.reads = base->reads;
	if (++base->rdmas > conn->extremes.rdmas)
		conn->extremes.rdmas = base->rdmas;
	base->stats.rdmas_posted++;
	stats->reads += is_read;
	stats->writes += rdma->opcode == RS_OP_WRITE ||
			 rdma->opcode == RS_OP_WRITE_IMM;
	rs_sq_commit(conn, wr, wqe, RS_WQE_RDMA);
}

static struct rs_rc_wqe *begin_rdma(struct rs_rc_conn *conn)
{
	struct rs_rc_wqe *wqe = conn->tail;

	wqe->base.kind = RS_WQE_RDMA;
	wqe->base.buf = NULL;
	wqe->kept = NULL;
	return wqe;
}

static RS_NEVER_INLINE bool add_rdma(struct rs_rc_conn *conn,
				     struct chain *chain)
{
	struct rs_conn *base = &conn->base;
	struct rs_rc_wqe *wqe = begin_rdma(conn);
	uint32_t rkey;

	if (!rs_sq_admits_transfer(conn) ||
	    !base->worker->upcalls->next_rdma(base->peer, &wqe->base,
					      &wqe->rdma))
		return false;
	if (rs_likely(can_post(conn, &wqe->rdma, &rkey)))
		end_rdma(conn, chain, wqe, rkey);
	else
		rs_replay_defer(conn, wqe);
	return true;
}

/* RDMA leaves the last TX credit to frames, unless there is only one. */
static inline bool has_rdma_slot(const struct rs_rc_conn *conn)
{
	unsigned int rdmas = conn->base.rdmas;

	return rdmas < conn->rdma_limit &&
	       (!rdmas || rdmas + 1 < conn->iface->base.tx_credits.conn_limit);
}

static bool replay_frame(struct rs_rc_conn *conn, struct chain *chain,
			 struct rs_rc_replay *entry)
{
	const struct rs_rc_kept *kept = entry->wqe.kept;
	const size_t header = sizeof(struct rs_frame_header);
	struct rs_worker *worker = conn->base.worker;
	enum rs_wqe_kind kind = entry->wqe.base.kind;
	struct rs_rc_wqe *wqe;
	size_t len = 0;

	if (!rs_sq_has_send_slot(conn) || !has_wire_credit(conn) ||
	    (kind == RS_WQE_REQUEST && !rs_sq_admits_transfer(conn)) ||
	    !(wqe = begin_frame(conn, kind)))
		return false;
	rs_wqe_move_ops(&wqe->base, &entry->wqe.base);
	if (kept) {
		len = worker->upcalls->refill_frame(&wqe->base, payload_of(wqe),
						    kept->bytes + header,
						    kept->len - header);
		wqe->base.deliveries = kept->deliveries;
	}
	end_frame(conn, chain, wqe, len, 0);
	rs_replay_free(conn, entry);
	worker->stats.frames_replayed++;
	return true;
}

/* From its copy, as its operation may be long over. */
static bool refill_flag(struct rs_rc_conn *conn, struct rs_rc_wqe *wqe,
			struct rs_rc_wqe *old)
{
	const struct rs_rc_kept *kept = old->kept;
	struct rs_buf *buf = rs_rc_get_buf(&conn->base);

	if (!buf)
		return false;
	memcpy(buf->data, kept->write.data, kept->len);
	wqe->base.buf = buf;
	wqe->base.rdma = old->base.rdma;
	wqe->rdma = old->rdma;
	wqe->rdma.local = (struct rs_sge){ buf->data, kept->len, buf->key };
	old->rdma.local.len = 0;
	return true;
}

static bool replay_rdma(struct rs_rc_conn *conn, struct chain *chain,
			struct rs_rc_replay *entry)
{
	struct rs_worker *worker = conn->base.worker;
	struct rs_rc_wqe *wqe, *old = &entry->wqe;
	uint32_t rkey;

	/* What is left of it may be short enough to count as a flag. */
	if (!old->kept)
		old->rdma.remote.span = old->rdma.local.len;
	if (!has_rdma_slot(conn) || (entry->is_suspect && conn->base.rdmas) ||
	    !can_post(conn, &old->rdma, &rkey) || !rs_sq_admits_transfer(conn))
		return false;
	wqe = begin_rdma(conn);
	if (old->kept ? !refill_flag(conn, wqe, old) :
			!worker->upcalls->repeat_rdma(&old->base, &old->rdma,
						      &wqe->base, &wqe->rdma))
		return false;
	end_rdma(conn, chain, wqe, rkey);
	conn->is_on_trial = entry->is_suspect;
	worker->stats.rdmas_replayed += entry->was_posted;
	if (!old->rdma.local.len)
		rs_replay_free(conn, entry);
	return true;
}

/* A control frame, or a NOOP, if one is due. */
static bool add_own_frame(struct rs_rc_conn *conn, struct chain *chain)
{
	struct rs_rc_wqe *wqe;

	if (!(conn->control_is_due || rs_conn_notice_is_due(&conn->base) ||
	      rs_credits_noop_due(&conn->rx_credits.credits)) ||
	    !rs_sq_has_send_slot(conn) || !has_wire_credit(conn) ||
	    !(wqe = begin_frame(conn, RS_WQE_RESPONSE)))
		return false;
	if (conn->control_is_due)
		end_frame(conn, chain, wqe,
			  rs_control_fill(conn, payload_of(wqe)),
			  RS_FRAME_CONTROL);
	else
		end_frame(conn, chain, wqe, 0, 0);
	return true;
}

static RS_COLD bool add_replayed(struct rs_rc_conn *conn, struct chain *chain)
{
	struct rs_rc_replay *entry = rs_replay_first(conn);

	if (conn->base.state != RS_CONN_OPEN)
		return false;
	conn->is_on_trial &= conn->base.rdmas != 0;
	if (conn->control_is_due || conn->is_on_trial)
		return add_own_frame(conn, chain);
	if (!entry) {
		conn->base.peer->pending &= ~RS_PENDING_REPLAY;
		return true;
	}
	return (entry->wqe.base.kind == RS_WQE_RDMA ?
			replay_rdma(conn, chain, entry) :
			replay_frame(conn, chain, entry)) ||
	       add_own_frame(conn, chain);
}

/* Most calls, and the last round of each, end at these two. */
static inline bool is_frame_due(const struct rs_rc_conn *conn)
{
	return (conn->base.peer->pending &
			(RS_PENDING_REQUEST | RS_PENDING_REPLAY) ||
		is_response_due(conn)) &&
	       rs_sq_has_send_slot(conn);
}

static inline bool is_rdma_due(const struct rs_rc_conn *conn)
{
	return conn->base.peer->pending & RS_PENDING_RDMA &&
	       has_rdma_slot(conn);
}

static inline bool add_wr(struct rs_rc_conn *conn, struct chain *chain)
{
	bool rdma_is_first = conn->rdma_is_next;

	if (rs_unlikely(conn->base.peer->pending & RS_PENDING_REPLAY))
		return add_replayed(conn, chain);
	return (rdma_is_first && is_rdma_due(conn) && add_rdma(conn, chain)) ||
	       (is_frame_due(conn) && add_frame(conn, chain)) ||
	       (!rdma_is_first && is_rdma_due(conn) && add_rdma(conn, chain));
}

static void post_chain(struct rs_rc_conn *conn, struct chain *chain)
{
	struct rs_conn *base = &conn->base;
	size_t stride = conn->iface->signal_stride;
	int err;

	for (size_t left = chain->count; left; left = rs_sub_sat(left, stride))
		chain->wr[left - 1].wr.send_flags |= IBV_SEND_SIGNALED;
	err = rs_qp_post_list(&conn->qp, chain->first,
			      &chain->wr[chain->count - 1]);

	while (chain->inlined_count)
		rs_buffers_put(&conn->iface->send_buffers,
			       chain->inlined[--chain->inlined_count]);
	rs_sq_note_sends(conn);
	if (rs_unlikely(err))
		rs_conn_break(base, err);
	if (chain->has_responses && !base->err)
		base->worker->upcalls->responses_posted(base->peer);
}

static RS_NEVER_INLINE void post_chains(struct rs_rc_conn *conn)
{
	struct chain chain;

	do {
		chain.count = 0;
		chain.inlined_count = 0;
		chain.bind_count = 0;
		chain.first = chain.wr;
		chain.has_responses = false;
		while (chain.count < MAX_CHAIN && add_wr(conn, &chain))
			;
		if (chain.count)
			post_chain(conn, &chain);
	} while (chain.count == MAX_CHAIN && conn->base.state == RS_CONN_OPEN);
}

static inline void post_if_due(struct rs_rc_conn *conn)
{
	if (is_frame_due(conn) || is_rdma_due(conn))
		post_chains(conn);
	conn->owes_noop = rs_credits_noop_due(&conn->rx_credits.credits);
}

/* The buffers that the peer's frames took have been posted again. */
static RS_NEVER_INLINE void renew_and_post(struct rs_rc_conn *conn)
{
	struct rs_srq *srq = &conn->iface->srq;
	struct rs_rx_credits *recalled = rs_srq_renew(srq, &conn->rx_credits);

	if (rs_unlikely(recalled))
		rs_conn_set_ready(&rs_container_of(recalled, struct rs_rc_conn,
						   rx_credits)
					   ->base);
	if (!srq->is_shared && rs_srq_fill(srq, &conn->rx_credits))
		rs_conn_break(&conn->base, -EIO);
	else
		post_if_due(conn);
}

void rs_rc_transmit(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);

	rs_assert(!conn->iface->is_in_batch);
	/* A credit is granted again only once its buffer has been reposted. */
	if (conn->rx_credits.credits.consumed && !conn->iface->srq.used_count)
		renew_and_post(conn);
	else
		post_if_due(conn);
}

/* A WRITE of no bytes needs neither an rkey nor a receive buffer. */
void rs_rc_keepalive(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);
	struct chain chain = { .first = chain.wr };
	struct rs_rc_wqe *wqe;

	/* A NOOP does as well, and lets the peer free what it keeps for us. */
	if (conn->count_sent != conn->session.received) {
		base->peer->pending |= RS_PENDING_RESPONSE;
		rs_conn_tx_progress(base);
		if (base->sends || base->state != RS_CONN_OPEN)
			return;
	}
	wqe = begin_rdma(conn);
	wqe->base.kind = RS_WQE_RESPONSE;
	rs_wr_set(chain.wr, IBV_WR_RDMA_WRITE, (struct ibv_sge){ 0 });
	rs_sq_commit_send(conn, &chain.wr[chain.count++], wqe, RS_WQE_RESPONSE,
			  1);
	post_chain(conn, &chain);
}

enum rs_resource rs_rc_waits_for(const struct rs_conn *base,
				 enum rs_wqe_kind kind)
{
	const struct rs_tx_credits *credits = &base->tx_credits;
	const struct rs_rc_conn *conn = rs_rc_conn_of(base);
	bool is_rdma = kind == RS_WQE_RDMA;

	if (base->state != RS_CONN_OPEN)
		return RS_FOR_CONNECTION;
	if (!rs_list_empty(&conn->replay))
		return rs_credits_can_write(&conn->rx_credits.credits) ?
			       RS_FOR_CONNECTION :
			       RS_FOR_WIRE;
	if (is_rdma && !is_rdma_due(conn))
		return base->rdmas >= conn->rdma_limit ? RS_FOR_READS :
							 RS_FOR_PEER;
	if (!is_rdma && !has_wire_credit(conn))
		return RS_FOR_WIRE;
	if (!is_rdma &&
	    (!rs_sq_has_send_slot(conn) || base->binds == RS_CONN_BINDS))
		return RS_FOR_SENDS;
	if (kind != RS_WQE_RESPONSE &&
	    (credits->used >= base->iface->tx_credits.conn_limit ||
	     credits->overdue))
		return RS_FOR_PEER;
	if (kind != RS_WQE_RESPONSE && rs_list_linked(&credits->waiting))
		return RS_FOR_INTERFACE;
	if (rs_list_linked(&conn->buffer_wait))
		return RS_FOR_BUFFER;
	return is_rdma && !rs_conn_holds_burst(base) ?
		       base->stats.rdma_waits_for :
		       RS_FOR_POLL;
}
