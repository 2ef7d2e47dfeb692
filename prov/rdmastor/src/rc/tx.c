/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The send side of a connection: pulls work from the protocol as far as the
 * credits go, and posts it as one chain of WRs, with one doorbell.
 *
 * A completion also stands for all WQEs before it. So only the last of a chain
 * is signalled, and enough in between to keep the pipe full.
 */
#include "rc/frame.h"
#include "rc/rc.h"

#define MAX_CHAIN 16
#define BUFFER_STEP 4

struct chain {
	size_t count;
	bool has_responses;
	struct rs_send_wr wr[MAX_CHAIN];
	/* The buffers of inline WRs, which are free once those are posted. */
	size_t inlined_count;
	struct rs_buf *inlined[MAX_CHAIN];
};

/*
 * Buffers return on local completion, so waiting for one is safe. But they may
 * all be with stalled peers, so a connection with none outstanding may take one
 * up to the very limit of locked memory.
 */
static inline struct rs_buf *get_buf(struct rs_rc_conn *conn)
{
	struct rs_rc_iface *iface = conn->iface;
	struct rs_buffers *pool = &iface->send_buffers;

	if (rs_likely(pool->free))
		return rs_buffers_get(pool);
	iface->buffer_stats.misses++;
	if (!rs_buffers_grow(pool, BUFFER_STEP, false) ||
	    (!rs_conn_has_wqes(&conn->base) && !rs_buffers_grow(pool, 1, true)))
		return rs_buffers_get(pool);
	iface->buffer_stats.refusals++;
	rs_list_append_once(&iface->buffer_waiters, &conn->buffer_wait);
	return NULL;
}

struct rs_buf *rs_rc_get_buf(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);
	struct rs_buf *buf = get_buf(conn);

	conn->iface->buffer_stats.for_rdma += !!buf;
	return buf;
}

static bool admits_transfer(struct rs_rc_conn *conn)
{
	return rs_tx_credits_admit(&conn->iface->base.tx_credits,
				   &conn->base.tx_credits);
}

/* Adds the WR and the WQE that have just been filled in. */
static void commit(struct rs_rc_conn *conn, struct chain *chain,
		   struct rs_wqe *wqe)
{
	struct rs_rc_iface *iface = conn->iface;

	rs_assert(conn->base.sends + conn->base.rdmas <= iface->send_depth);
	if (wqe->kind != RS_WQE_RESPONSE)
		rs_tx_credits_take(&iface->base.tx_credits,
				   &conn->base.tx_credits);
	conn->rdma_is_next = wqe->kind != RS_WQE_RDMA;
	if (++conn->tail == iface->send_depth)
		conn->tail = 0;
	wqe->err = 0;
	chain->wr[chain->count++].wr.wr_id = (uintptr_t)wqe;
}

/* For the WR that is being added, whose bytes are in the WQE's buffer. */
static bool try_inline(struct rs_rc_conn *conn, struct chain *chain,
		       struct rs_wqe *wqe)
{
	struct rs_send_wr *wr = &chain->wr[chain->count];

	if (wr->sge.length > conn->qp.inline_size)
		return false;
	wr->wr.send_flags = IBV_SEND_INLINE;
	chain->inlined[chain->inlined_count++] = wqe->buf;
	wqe->buf = NULL;
	return true;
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

static RS_NEVER_INLINE bool add_frame(struct rs_rc_conn *conn,
				      struct chain *chain)
{
	struct rs_credits *credits = &conn->rx_credits.credits;
	struct rs_send_wr *wr = &chain->wr[chain->count];
	struct rs_worker *worker = conn->base.worker;
	struct rs_wqe *wqe = &conn->sq[conn->tail];
	struct rs_peer *peer = conn->base.peer;
	struct rs_frame_header *header;
	struct rs_credit_update update;
	bool has_requests;
	size_t len;

	if (!has_wire_credit(conn))
		return false;
	has_requests = peer->pending & RS_PENDING_REQUEST &&
		       admits_transfer(conn);
	if (!has_requests && !is_response_due(conn))
		return false;
	wqe->buf = get_buf(conn);
	if (!wqe->buf)
		return false;

	chain->has_responses |= peer->pending & RS_PENDING_RESPONSE;
	wqe->kind = has_requests ? RS_WQE_REQUEST : RS_WQE_RESPONSE;
	wqe->invalidate = 0;
	header = (struct rs_frame_header *)wqe->buf->data;
	len = worker->upcalls->fill_frame(peer, wqe, (char *)(header + 1),
					  RS_FRAME_ROOM);
	rs_assert(len <= RS_FRAME_ROOM);
	update = rs_credits_spend(credits, len);
	if (rs_unlikely(credits->held < conn->extremes.wire_credits))
		conn->extremes.wire_credits = credits->held;
	update.flags |= peer->notices;
	conn->base.notices_sent = peer->notices;
	*header = rs_frame_encode(update);
	worker->stats.frames_sent++;
	worker->stats.noops_sent += !len;

	rs_wr_set(wr, IBV_WR_SEND, rs_buf_sge(wqe->buf, sizeof(*header) + len));
	if (rs_unlikely(wqe->invalidate))
		rs_wr_set_imm_or_inv(wr, IBV_WR_SEND_WITH_INV, wqe->invalidate);
	worker->stats.frames_inline += try_inline(conn, chain, wqe);
	conn->base.sends++;
	commit(conn, chain, wqe);
	return true;
}

static void build_wr(const struct rs_rc_conn *conn, const struct rs_rdma *rdma,
		     struct rs_send_wr *wr)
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
		rs_wr_set_remote(wr, rdma->remote.addr,
				 (uint32_t)rdma->remote.key);
	if (rdma->opcode >= RS_OP_WRITE_IMM)
		rs_wr_set_imm_or_inv(wr, wr->wr.opcode, rdma->imm);
}

static RS_NEVER_INLINE bool add_rdma(struct rs_rc_conn *conn,
				     struct chain *chain)
{
	struct rs_send_wr *wr = &chain->wr[chain->count];
	struct rs_wqe *wqe = &conn->sq[conn->tail];
	struct rs_conn *base = &conn->base;
	struct rs_stats *stats = &base->worker->stats;
	struct rs_rdma rdma;

	if (!admits_transfer(conn))
		return false;
	wqe->kind = RS_WQE_RDMA;
	wqe->buf = NULL;
	if (!base->worker->upcalls->next_rdma(base->peer, wqe, &rdma))
		return false;

	if (rdma.opcode == RS_OP_BIND_MW)
		rs_rkey_build_bind(wqe->rdma.bind->rkey, wr);
	else
		build_wr(conn, &rdma, wr);
	wqe->is_read = wr->wr.opcode == IBV_WR_RDMA_READ;
	if (wqe->buf && !wqe->is_read)
		try_inline(conn, chain, wqe);

	base->reads += wqe->is_read;
	if (base->reads > conn->extremes.reads)
		conn->extremes.reads = base->reads;
	if (++base->rdmas > conn->extremes.rdmas)
		conn->extremes.rdmas = base->rdmas;
	base->stats.rdmas_posted++;
	stats->reads += wqe->is_read;
	stats->writes += rdma.opcode == RS_OP_WRITE ||
			 rdma.opcode == RS_OP_WRITE_IMM;
	commit(conn, chain, wqe);
	return true;
}

/* Most calls, and the last round of each, end at these two. */
static inline bool is_frame_due(const struct rs_rc_conn *conn)
{
	return (conn->base.peer->pending & RS_PENDING_REQUEST ||
		is_response_due(conn)) &&
	       conn->base.sends < conn->base.worker->options->conn_sends;
}

/* RDMA leaves the last TX credit to frames, unless there is only one. */
static inline bool is_rdma_due(const struct rs_rc_conn *conn)
{
	unsigned int rdmas = conn->base.rdmas;

	return conn->base.peer->pending & RS_PENDING_RDMA &&
	       rdmas < conn->rdma_limit &&
	       (!rdmas || rdmas + 1 < conn->iface->base.tx_credits.conn_limit);
}

static inline bool add_wr(struct rs_rc_conn *conn, struct chain *chain)
{
	bool rdma_is_first = conn->rdma_is_next;

	return (rdma_is_first && is_rdma_due(conn) && add_rdma(conn, chain)) ||
	       (is_frame_due(conn) && add_frame(conn, chain)) ||
	       (!rdma_is_first && is_rdma_due(conn) && add_rdma(conn, chain));
}

static void post_chain(struct rs_rc_conn *conn, struct chain *chain)
{
	struct rs_conn *base = &conn->base;
	unsigned int send_limit = base->worker->options->conn_sends;
	size_t stride = (send_limit + 1) / 2;
	int err;

	for (size_t left = chain->count; left; left = rs_sub_sat(left, stride))
		chain->wr[left - 1].wr.send_flags |= IBV_SEND_SIGNALED;
	err = rs_qp_post(&conn->qp, chain->wr, chain->count);

	while (chain->inlined_count)
		rs_buffers_put(&conn->iface->send_buffers,
			       chain->inlined[--chain->inlined_count]);
	if (base->sends >= conn->extremes.sends) {
		conn->extremes.sends = base->sends;
		if (base->sends == send_limit)
			base->sends_full_at = rs_now();
	}
	if (rs_unlikely(err))
		rs_conn_fail(base, err);
	else if (chain->has_responses)
		base->worker->upcalls->responses_posted(base->peer);
}

static RS_NEVER_INLINE void post_chains(struct rs_rc_conn *conn)
{
	struct chain chain;

	do {
		chain.count = 0;
		chain.inlined_count = 0;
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
		rs_conn_fail(&conn->base, -EIO);
	else
		post_if_due(conn);
}

void rs_rc_transmit(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);

	/* Or it could grant a credit whose buffer is not posted. */
	rs_assert(!conn->iface->is_in_batch);
	if (conn->rx_credits.credits.consumed)
		renew_and_post(conn);
	else
		post_if_due(conn);
}

/* A WRITE of no bytes needs neither an rkey nor a receive buffer. */
void rs_rc_keepalive(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);
	struct rs_wqe *wqe = &conn->sq[conn->tail];
	struct chain chain = { 0 };

	wqe->kind = RS_WQE_RESPONSE;
	wqe->buf = NULL;
	rs_wr_set(chain.wr, IBV_WR_RDMA_WRITE, (struct ibv_sge){ 0 });
	base->sends++;
	commit(conn, &chain, wqe);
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
	if (is_rdma && !is_rdma_due(conn))
		return base->rdmas >= conn->rdma_limit ? RS_FOR_READS :
							 RS_FOR_PEER;
	if (!is_rdma && !has_wire_credit(conn))
		return RS_FOR_WIRE;
	if (!is_rdma && base->sends >= base->worker->options->conn_sends)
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
