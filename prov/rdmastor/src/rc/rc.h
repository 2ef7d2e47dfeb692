/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the files of the verbs transport share. An iface has one CQ, one SRQ and
 * one pool of send buffers for all of its QPs.
 */
#ifndef RS_RC_RC_H
#define RS_RC_RC_H

#include "core/iface.h"
#include "rc/listener.h"
#include "rc/route.h"
#include "rc/srq.h"

struct rs_rc_iface {
	struct rs_iface base;
	struct rs_queues queues;
	struct rs_srq srq;
	/* The connections that have a QP, by its number. */
	struct rs_table by_qp;
	unsigned int send_depth;
	/* Why the latest QP could not be made, or zero. */
	int qp_err;

	struct ibv_wc wc[RS_REPOST_BATCH];
	/* Receive buffers have been polled, and not yet posted again. */
	bool is_in_batch;

	struct rs_buffers send_buffers;
	struct rs_list buffer_waiters;
	/* For rdmastor-stat, which counts a frame's buffer as the frame. */
	struct {
		uint64_t for_rdma;
		/* None was free; and none could be added either. */
		uint64_t misses;
		uint64_t refusals;
	} buffer_stats;

	struct rs_cm cm;
	struct rs_routes routes;
	/* That of our latest handshake. */
	uint64_t serial;
};

/* The steps within RS_CONN_CONNECTING. */
enum rs_rc_cm_state {
	/* Before an attempt, or between two. */
	RS_RC_NO_ATTEMPT,
	RS_RC_RESOLVING_ADDR,
	RS_RC_RESOLVING_ROUTE,
	RS_RC_REQ_SENT,
	/* We have accepted. The RTU opens it, or the peer's first frame. */
	RS_RC_REP_SENT,
};

struct rs_rc_conn {
	struct rs_conn base;
	struct rs_rc_iface *iface;

	struct rs_qp qp;
	struct rs_node by_qp;
	/* The QP has reached RTR, so a frame may have taken a buffer. */
	bool can_receive;
	/* After a bad frame, the rest are dropped. */
	bool drops_frames;
	struct rs_rx_credits rx_credits;
	struct rs_read_depths depths;
	/* What RS_OP_FLUSH reads with. */
	uint32_t flush_key;

	/* In the send queue: the oldest WQE, and the next free one. */
	unsigned int head;
	unsigned int tail;
	unsigned int rdma_limit;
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
	/* It holds the application's own port, which a retry would lose. */
	bool id_holds_port;
	struct rs_route route;

	/* The send queue: a ring of the iface's send_depth. */
	struct rs_wqe sq[];
};

#define rs_rc_iface_of(iface) rs_container_of(iface, struct rs_rc_iface, base)
#define rs_rc_conn_of(conn) rs_container_of(conn, struct rs_rc_conn, base)

static inline struct rs_rc_conn *
rs_rc_find_conn(const struct rs_rc_iface *iface, uint32_t qp_num)
{
	struct rs_node *node = rs_table_find(&iface->by_qp, qp_num, NULL);

	return node ? rs_container_of(node, struct rs_rc_conn, by_qp) : NULL;
}

/*
 * When this connection ends, the peer must audit its SRQ for a lost buffer, and
 * only frames advance that audit; see srq.h. So even a silent connected
 * endpoint sends one.
 */
static inline void rs_rc_conn_open(struct rs_rc_conn *conn)
{
	if (conn->base.worker->type == RS_EP_MSG)
		conn->base.peer->pending |= RS_PENDING_RESPONSE;
	rs_conn_open(&conn->base);
}

/* tx.c */
void rs_rc_transmit(struct rs_conn *base);
struct rs_buf *rs_rc_get_buf(struct rs_conn *base);
void rs_rc_keepalive(struct rs_conn *base);
enum rs_resource rs_rc_waits_for(const struct rs_conn *base,
				 enum rs_wqe_kind kind);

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
void rs_rc_break(struct rs_rc_iface *iface, const char *cause);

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

/* connect.c */
int rs_rc_connect(struct rs_iface *base, struct rs_peer *peer);
void rs_rc_accept(struct rs_connreq *base, struct rs_peer *peer);
/* Fails as rs_cm_data_decode() does, but fills in enough to refuse it. */
int rs_rc_connreq_read(struct rs_rc_connreq *request, enum rs_ep_type type,
		       const struct rs_cm_event *event,
		       struct rs_private_data *user);
/* Sends the REJ, and leaves the identifier to destroy. */
void rs_rc_connreq_refuse(const struct rs_rc_connreq *request,
			  const struct rs_cm_data *ours,
			  struct rs_private_data user);
void rs_rc_on_cm_event(struct rs_rc_iface *iface,
		       const struct rs_cm_event *event);
void rs_rc_on_route_error(struct rs_rc_conn *conn, int err);

#endif
