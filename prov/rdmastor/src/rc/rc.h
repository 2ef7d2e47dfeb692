/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the files of the verbs transport share. An iface has one CQ, one SRQ and
 * one pool of send buffers for all of its QPs. A worker has an iface for each
 * rail that it has used. The first, its home, also has what they share.
 */
#ifndef RS_RC_RC_H
#define RS_RC_RC_H

#include "core/iface.h"
#include "rc/listener.h"
#include "rc/route.h"
#include "rc/session.h"
#include "rc/srq.h"

/* How many send buffers are added at a time. */
#define RS_BUFFER_STEP 4

/* See ack.h. */
struct rs_rc_acks {
	/* The connection whose NOOP is being held back, or NULL. */
	struct rs_rc_conn *holder;
	uint64_t held_since;
	/* The last to ask, which may have been freed; and what it had sent. */
	const void *asker;
	uint32_t sent;
	/* The nanoseconds that holding has saved, less those that it has cost.
	 */
	int64_t balance;
};

struct rs_rc_iface {
	struct rs_iface base;
	struct rs_rc_iface *home;
	/* Its queues work no more, and its connections have moved. */
	bool is_broken;
	/* As its rail's, but under the worker's lock. */
	bool is_down;
	struct rs_queues queues;
	struct rs_srq srq;
	/* The connections that have a QP, by its number. */
	struct rs_table by_qp;
	unsigned int send_depth;
	/* So a connection can go on while most of a chain is outstanding. */
	unsigned int signal_stride;
	/* That of a QP, which also holds the binds ahead of frames. */
	unsigned int qp_depth;
	/* Why the latest QP could not be made, or zero. */
	int qp_err;

	struct ibv_wc wc[RS_REPOST_BATCH];
	bool is_in_batch;
	/* A connection needs the credits back that this batch has consumed. */
	bool must_repost;
	struct rs_rc_acks acks;

	struct rs_buffers send_buffers;
	struct rs_list buffer_waiters;
	/* The send buffers that hold kept frames, and the most that may. */
	size_t buffers_kept;
	size_t keep_limit;
	/* For rdmastor-stat, which counts a frame's buffer as the frame. */
	struct {
		uint64_t for_frames;
		uint64_t for_rdma;
		/* None was free; and none could be added either. */
		uint64_t misses;
		uint64_t refusals;
	} buffer_stats;

	struct rs_routes routes;

	/* The rest is in use only at home. */
	struct rs_cm cm;
	/* That of our latest handshake. */
	uint64_t serial;
	/* Connections, by the id of their session. */
	struct rs_table sessions;
	/* Where peers can resume them, besides at a connectionless name. */
	struct rs_list listeners;
	struct rs_pool kept_pool;
	struct rs_timer refill_retry;
	/* By rail, or NULL. */
	struct rs_rc_iface *ifaces[RS_MAX_RAILS];
	/* What runs when a timer of a connection, or of its rails, is due. */
	void (*on_conn_timer)(struct rs_timer *timer);
	void (*on_rails_timer)(struct rs_timer *timer);
};

/* The steps within RS_CONN_CONNECTING and RS_CONN_RESUMING. */
enum rs_rc_cm_state {
	/* Before an attempt, or between two. */
	RS_RC_NO_ATTEMPT,
	RS_RC_RESOLVING_ADDR,
	RS_RC_RESOLVING_ROUTE,
	RS_RC_REQ_SENT,
	/* We have accepted. The RTU opens it, or the peer's first frame. */
	RS_RC_REP_SENT,
	/* The QP is in use, or has broken since and has yet to be destroyed. */
	RS_RC_ESTABLISHED,
	/* It has broken before that. */
	RS_RC_ATTEMPT_FAILED,
};

/* Indices among our rails and the peer's. */
struct rs_rail_pair {
	uint8_t ours;
	uint8_t theirs;
};

struct rs_rc_wqe {
	struct rs_wqe base;
	/* Set if the peer will count it; see replay.h. */
	struct rs_rc_kept *kept;
	/* For a frame: what it has taken of rs_conn.send_room. */
	int weight;
	/* For RS_WQE_RDMA. The count is that of all that was posted before it.
	 */
	struct rs_rdma rdma;
	uint32_t count_before;
};

/* What a connection needs to go on after a break; see resume.c. */
struct rs_rc_resume {
	/* An attempt that has had no answer, in case that is only slow. */
	struct rdma_cm_id *late_id;
	uint64_t late_since;
	struct rs_timer late_timer;
	/* How long the peer has been seen to take. */
	uint64_t delay;
	uint64_t attempt_began;
	/* Why an attempt was dropped before the connection had ever opened. */
	int first_err;
	/* The rails that it was on when it was last open, and their port. */
	struct rs_rail_pair pair;
	uint8_t port;
	bool count_is_unsure;
	/* Nobody has listened on that pair, and the others are being tried. */
	bool is_refused;
	struct rs_rail_pair refused_pair;
	/* Breaks in a row between which the work outstanding has not moved. */
	unsigned int strikes;
	uint64_t stuck_at;
	uint64_t stuck_since;
};

struct rs_rc_conn {
	struct rs_conn base;
	/* These change when it moves to another rail. */
	struct rs_rc_iface *iface;
	struct rs_rail_pair pair;
	/* Where its attempts go. */
	union rs_addr dest;

	struct rs_session session;
	struct rs_node by_session;
	/* The peer listens at this port of its first rail. */
	uint16_t remote_port;
	/* The count that we have last stated. */
	uint32_t count_sent;
	/*
	 * Our frames with numbers above "responses_after", up to
	 * "responses_until", held only responses.
	 */
	uint32_t responses_after;
	uint32_t responses_until;
	/* What has completed and is not acknowledged, oldest first. */
	struct rs_rc_kept *kept;
	struct rs_rc_kept **kept_end;
	/* What has to be sent before anything more is pulled. */
	struct rs_list replay;
	/* One READ or WRITE is out alone, to see whether it is refused. */
	bool is_on_trial;
	bool control_is_due;
	/* The peer's progress thread is to be woken when we wait for it. */
	bool solicits;
	uint64_t rdmas_done;
	/* A large WRITE has completed, and no READ since; see replay.h. */
	bool has_written;
	uint32_t count_before_write;
	struct rs_rc_resume resume;
	/* NULL unless either end has several. */
	struct rs_rc_rails *rails;

	struct rs_qp qp;
	struct rs_node by_qp;
	/* The largest frame that goes inline. */
	unsigned int inline_limit;
	/* The QP has reached RTR, so a frame may have taken a buffer. */
	bool can_receive;
	/* After a bad frame, the rest are dropped. */
	bool drops_frames;
	struct rs_rx_credits rx_credits;
	struct rs_read_depths depths;
	/* What RS_OP_FLUSH reads with. */
	uint32_t flush_key;

	/* In the send queue: the oldest WQE, and the next free one. */
	struct rs_rc_wqe *head;
	struct rs_rc_wqe *tail;
	struct rs_rc_wqe *sq_end;
	unsigned int rdma_limit;
	/* One was due at its last turn, and could not go. */
	bool owes_noop;
	/* Frames and RDMA operations take turns. */
	bool rdma_is_next;
	struct rs_list buffer_wait;
	/* High and low water, for rdmastor-stat. */
	struct {
		unsigned int sends;
		unsigned int rdmas;
		unsigned int reads;
		unsigned int wire_credits;
	} extremes;

	enum rs_rc_cm_state cm_state;
	struct rdma_cm_id *id;
	/* Of the peer's REQ that this attempt has turned away, or zero. */
	uint64_t crossed_incarnation, crossed_serial;
	/* It holds the application's own port, which a retry would lose. */
	bool id_holds_port;
	/* For a stripe: the peer has asked for it. */
	bool was_accepted;
	struct rs_route route;

	/* The send queue: a ring of the iface's send_depth. */
	struct rs_rc_wqe sq[];
};

#define rs_rc_iface_of(iface) rs_container_of(iface, struct rs_rc_iface, base)
#define rs_rc_conn_of(conn) rs_container_of(conn, struct rs_rc_conn, base)

static inline struct rs_rc_conn *
rs_rc_find_conn(const struct rs_rc_iface *iface, uint32_t qp_num)
{
	struct rs_node *node = rs_table_find(&iface->by_qp, qp_num, NULL);

	return node ? rs_container_of(node, struct rs_rc_conn, by_qp) : NULL;
}

static inline bool rs_rc_is_stripe(const struct rs_rc_conn *conn)
{
	return conn->base.peer->main;
}

/* The number of the latest frame that is not known to have had no request. */
static inline uint32_t rs_rc_last_request(const struct rs_rc_conn *conn)
{
	return conn->responses_until == conn->session.sent ?
		       conn->responses_after :
		       conn->session.sent;
}

/* The connection that has the session and the rails. */
static inline struct rs_rc_conn *rs_rc_main(struct rs_rc_conn *conn)
{
	return rs_rc_is_stripe(conn) ?
		       rs_rc_conn_of(conn->base.peer->main->conn) :
		       conn;
}

/* What an attempt of ours is for. */
static inline enum rs_cm_purpose rs_rc_purpose(const struct rs_rc_conn *conn)
{
	if (rs_rc_is_stripe(conn))
		return RS_CM_STRIPE;
	return conn->session.id ? RS_CM_RESUME : RS_CM_CONNECT;
}

/* The type of endpoint whose private data such an attempt uses. */
static inline enum rs_ep_type rs_rc_cm_format(const struct rs_rc_conn *conn,
					      enum rs_cm_purpose purpose)
{
	return purpose == RS_CM_CONNECT ? conn->base.worker->type : RS_EP_RDM;
}

/* Queues a control frame ahead of all else, without sending it yet. */
static inline void rs_rc_want_control(struct rs_rc_conn *conn)
{
	conn->control_is_due = true;
	conn->base.peer->pending |= RS_PENDING_REPLAY;
}

/* For rdmastor-stat. */
static inline unsigned int rs_rc_sends_used(const struct rs_rc_conn *conn)
{
	int room = conn->base.send_room;

	return conn->base.worker->options->conn_sends -
	       (room > 0 ? (unsigned int)room : 0);
}

static inline struct rs_rc_wqe *rs_rc_wqe_after(struct rs_rc_conn *conn,
						struct rs_rc_wqe *wqe)
{
	return wqe + 1 == conn->sq_end ? conn->sq : wqe + 1;
}

/*
 * Frees the oldest WQE's place, and gives it. It is valid until the next one is
 * posted.
 */
static inline struct rs_rc_wqe *rs_rc_take_oldest(struct rs_rc_conn *conn)
{
	struct rs_rc_wqe *wqe = conn->head;
	struct rs_conn *base = &conn->base;

	rs_assert(rs_conn_has_wqes(base));
	conn->head = rs_rc_wqe_after(conn, wqe);
	if (wqe->base.kind == RS_WQE_RDMA) {
		base->rdmas--;
		base->reads -= wqe->base.is_read;
	} else {
		base->sends--;
		base->send_room += wqe->weight;
	}
	if (rs_unlikely(wqe->base.bind_count)) {
		base->binds -= wqe->base.bind_count;
		wqe->base.bind_count = 0;
	}
	if (wqe->base.kind != RS_WQE_RESPONSE)
		rs_tx_credits_return(&base->iface->tx_credits,
				     &base->tx_credits);
	return wqe;
}

/*
 * The QP has failed, or its rail. This is safe anywhere, in a poll too. An
 * attempt counts as well, since the peer may have opened its end.
 */
static inline void rs_rc_conn_break(struct rs_rc_conn *conn, int cause)
{
	struct rs_conn *base = &conn->base;
	bool may_retry = conn->session.id ||
			 (rs_peer_is_rdm(base->peer) &&
			  !rs_rc_is_stripe(conn) && !conn->iface->is_broken);

	if (base->state >= RS_CONN_OPEN || !may_retry) {
		rs_conn_break(base, cause);
	} else if (conn->cm_state != RS_RC_NO_ATTEMPT) {
		conn->cm_state = RS_RC_ATTEMPT_FAILED;
		rs_timer_set(&base->timer, 0);
	}
}

/* tx.c */
void rs_rc_transmit(struct rs_conn *base);
struct rs_buf *rs_rc_get_buf(struct rs_conn *base);
void rs_rc_keepalive(struct rs_conn *base);
enum rs_resource rs_rc_waits_for(const struct rs_conn *base,
				 enum rs_wqe_kind kind);

/* short.c */
struct rs_wqe *rs_rc_post_short(struct rs_conn *base,
				const struct rs_short_frame *frame);

/* raw.c */
int rs_rc_post_recv(struct rs_conn *base, struct rs_recv_wqe *recv);
/* Posts the receives that came before the QP could take them. */
int rs_rc_post_early_recvs(struct rs_rc_conn *conn);
void rs_rc_complete_recv(struct rs_rc_conn *conn, struct ibv_wc *wc);

/* poll.c */
void rs_rc_poll(struct rs_iface *base);
void rs_rc_drain(struct rs_iface *base);
void rs_rc_complete_oldest(struct rs_rc_conn *conn, int err);
void rs_rc_serve_waiters(struct rs_rc_iface *iface);
/* Logs what the device has said, as a warning unless core/ will give one. */
void rs_rc_log_loss(const struct rs_rc_conn *conn, const char *text);

/* open.c */
/* Even after a failure *@out is on @worker, unless it is NULL. */
int rs_rc_iface_create(struct rs_worker *worker, struct rs_rail *rail,
		       const struct rs_iface_ops *ops,
		       rs_route_error_fn *on_route_error,
		       struct rs_rc_iface **out);
/* Opens the rail and its iface on first use. It needs the domain's lock. */
int rs_rc_iface_get(struct rs_rc_iface *home, unsigned int rail,
		    struct rs_rc_iface **out);
int rs_rc_iface_start(struct rs_iface *base);
void rs_rc_iface_close(struct rs_iface *base);
/* Listens at the host of *@addr, unless we do already, and sets its port. */
int rs_rc_listen(struct rs_rc_iface *home, union rs_addr *addr);

/* conn.c */
struct rs_rc_conn *rs_rc_conn_create(struct rs_rc_iface *iface,
				     struct rs_peer *peer);
int rs_rc_create_qp(struct rs_rc_conn *conn);
/* Takes note of the other end, and moves the QP to RTS. */
int rs_rc_start_qp(struct rs_rc_conn *conn, const struct rs_cm_data *theirs,
		   struct rs_read_depths depths);
struct rs_cm_params rs_rc_cm_params(const struct rs_rc_conn *conn);
/* Destroys the QP and the rdma_cm identifier. It polls. */
void rs_rc_disconnect_qp(struct rs_rc_conn *conn);

/* ready.c */
/* With an @id of zero, ends the session. */
void rs_rc_set_session(struct rs_rc_conn *conn, uint64_t id);
void rs_rc_drop_late_attempt(struct rs_rc_conn *conn);
/* Both ends are ready to receive. It sends nothing, so a poll may call it. */
void rs_rc_conn_open(struct rs_rc_conn *conn);

/* resume.c; see there. */
bool rs_rc_fence(struct rs_rc_conn *conn);
int rs_rc_move(struct rs_rc_conn *conn, struct rs_rail_pair pair);
int rs_rc_prepare_attempt(struct rs_rc_conn *conn);
int rs_rc_take_count(struct rs_rc_conn *conn, const struct rs_cm_data *theirs);
uint64_t rs_rc_patience(const struct rs_rc_conn *conn);
void rs_rc_resume_after_break(struct rs_rc_conn *conn);
void rs_rc_resume_later(struct rs_rc_conn *conn, int err);
void rs_rc_resume_refused(struct rs_rc_conn *conn, bool has_gone);
void rs_rc_resume_elsewhere(struct rs_rc_conn *conn);
void rs_rc_keep_late_attempt(struct rs_rc_conn *conn);
void rs_rc_on_late_event(struct rs_rc_conn *conn,
			 const struct rs_cm_event *event);

/* attempt.c */
struct rs_cm_data rs_rc_our_cm_data(struct rs_rc_iface *home,
				    const struct rs_cm_ep *ep);
/* Sends the REQ or the REP. */
int rs_rc_send_cm_data(struct rs_rc_conn *conn, enum rs_cm_purpose purpose,
		       bool is_reply);
/* Returns zero, or -EAGAIN if the shortage may pass, or what ended @conn. */
int rs_rc_attempt_qp(struct rs_rc_conn *conn);
/* Returns whether another attempt may follow. */
bool rs_rc_drop_attempt(struct rs_rc_conn *conn);
void rs_rc_attempt_failed(struct rs_rc_conn *conn, int err);
/* Moves on to wait in @state, if the step that leads there went well. */
void rs_rc_step(struct rs_rc_conn *conn, int err, enum rs_rc_cm_state state);
/* One that is connecting, with no attempt yet. */
struct rs_rc_conn *rs_rc_conn_begin(struct rs_rc_iface *iface,
				    struct rs_peer *peer);
/* The same for a stripe of @main. */
struct rs_rc_conn *rs_rc_stripe_begin(struct rs_rc_conn *main,
				      struct rs_rail_pair pair);

/* connect.c */
int rs_rc_connect(struct rs_iface *base, struct rs_peer *peer);
void rs_rc_on_cm_event(const struct rs_cm_event *event);
void rs_rc_on_route_error(struct rs_rc_conn *conn, int err);
void rs_rc_on_conn_timer(struct rs_timer *timer);
void rs_rc_on_rails_timer(struct rs_timer *timer);

/* accept.c */
void rs_rc_accept(struct rs_connreq *base, struct rs_peer *peer);
/* Fails as rs_cm_data_decode() does, but fills in enough to refuse it. */
int rs_rc_connreq_read(struct rs_rc_connreq *request, enum rs_ep_type type,
		       const struct rs_cm_event *event,
		       struct rs_private_data *user);
/* Sends the REJ, and leaves the identifier to destroy. */
void rs_rc_connreq_refuse(const struct rs_rc_connreq *request,
			  const struct rs_cm_data *ours,
			  struct rs_private_data user);
/* At one of a worker's own listeners. */
void rs_rc_on_request(struct rs_rc_iface *home,
		      const struct rs_cm_event *event);

#endif
