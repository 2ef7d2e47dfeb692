/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Peers and connections.
 *
 * A peer is a name, and lasts while anything refers to it. A connection is one
 * ordered stream to a peer: what is queued on it arrives in order or fails.
 * Until it opens, it may go through several links (an rdma_cm identifier with
 * a queue pair), as attempts fail or cross, and its queue stays as it is. Once
 * open it keeps its link, and nothing is replayed.
 *
 * The peer of a connected endpoint is that endpoint's alone; see socket.h.
 */
#ifndef RS_CONN_CONN_H
#define RS_CONN_CONN_H

#include <rdma/fabric.h>

#include "base/table.h"
#include "conn/route.h"
#include "conn/srq.h"
#include "conn/tx_credits.h"
#include "hw/cm.h"
#include "stat/snapshot.h"

struct rs_worker;

struct rs_peer {
	/* The connection for new messages, if there is one. */
	struct rs_conn *conn;
	size_t refs;
	struct rs_node node;
	union rs_addr name;
	/* Set if it belongs to one. It is then in no table. */
	struct rs_socket *socket;
	/* What the application calls it, if that is known, or FI_ADDR_NOTAVAIL.
	 */
	uint64_t fi_addr;
	/* From its latest handshake that we took up. */
	uint64_t incarnation;
	uint64_t serial;

	/* Its last connection did not end in order; see liveness.c. */
	bool in_doubt;
	/* Why it was found dead, until it is heard from again. */
	int lost;
	/*
	 * The protocol's: receives that only it can satisfy, and what it has
	 * cost.
	 */
	size_t awaited;
	size_t unexpected_bytes;
	size_t stopped_at_share;
	struct rs_idle_clock stillness;
};

/* Named for what the connection waits on. */
enum rs_conn_state {
	/* A socket that has been told neither to connect nor to accept. */
	RS_CONN_AWAITS_CALL,
	RS_CONN_AWAITS_ATTEMPT,
	RS_CONN_AWAITS_ADDR,
	RS_CONN_AWAITS_ROUTE,
	RS_CONN_AWAITS_REPLY,
	/* We have accepted. The peer's first frame confirms as well. */
	RS_CONN_AWAITS_CONFIRMATION,
	RS_CONN_OPEN,
	/* The peer has said goodbye, and our last sends may yet complete. */
	RS_CONN_AWAITS_COMPLETIONS,
	/* We have said goodbye, and still acknowledge the peer's last sends. */
	RS_CONN_AWAITS_GOODBYE,
	RS_CONN_AWAITS_REAPING,
};

/* What the protocol has waiting on a connection. */
#define RS_PENDING_RESPONSE 0x1U
#define RS_PENDING_REQUEST 0x2U
#define RS_PENDING_RDMA 0x4U
/* A message waits for its key, or for the peer to have room. */
#define RS_PENDING_LATER 0x8U

/* Each frame repeats these, next to its news of credits. */
#define RS_NOTICE_FULL 0x10U
#define RS_NOTICE_STOP 0x20U
#define RS_NOTICE_CLOSING 0x40U
#define RS_NOTICE_CQ_FULL 0x80U
/* STOP and CQ_FULL hold the peer's requests back, and it answers if it has any.
 */
#define RS_NOTICES_HOLDING (RS_NOTICE_STOP | RS_NOTICE_CQ_FULL)
#define RS_NOTICE_BLOCKED 0x100U
#define RS_NOTICES                                                 \
	(RS_NOTICE_FULL | RS_NOTICE_CLOSING | RS_NOTICES_HOLDING | \
	 RS_NOTICE_BLOCKED)

enum rs_wqe_kind {
	/* Responses, a NOOP or a keepalive. It holds no transfer credit. */
	RS_WQE_RESPONSE,
	RS_WQE_REQUEST,
	/* A READ, a WRITE, a bind, or a SEND on a raw connection. */
	RS_WQE_RDMA,
};

/* One request on a send queue. */
struct rs_wqe {
	struct rs_conn *conn;
	enum rs_wqe_kind kind;
	/* Set where the device blamed this very request. */
	int err;
	/* Returns to the pool when the work is retired. */
	struct rs_buf *buf;
	/*
	 * The protocol may name a key of the peer's for a frame to invalidate.
	 */
	uint32_t invalidate;
	/* The rest is the protocol's. */
	union {
		struct rs_list messages;
		struct {
			/* A bind has one of these in place of a sequence. */
			struct rs_rw_ctx *rw;
			struct rs_bind *bind;
			struct rs_mr_entry *mr;
			size_t offset;
			size_t len;
		} rdma;
	};
};

struct rs_conn {
	struct rs_worker *worker;
	enum rs_conn_state state;
	unsigned int pending;

	struct rs_rx_credits window;
	struct rs_tx_credits tx_credits;
	unsigned int sends;
	unsigned int rdmas;
	unsigned int rdma_limit;
	/* Raw only. The peer may serve far fewer than our credits allow. */
	unsigned int raw_reads;
	/* High and low water. On a raw connection, only READs count as RDMA. */
	unsigned int most_sends;
	unsigned int most_rdmas;
	unsigned int fewest_credits;
	struct rs_read_depths depths;
	/* Frames and RDMA take turns at the peer's credits. */
	bool rdma_is_next;
	bool backlogged;
	bool lively;
	/* It says goodbye as soon as it has nothing more to do. */
	bool parting;
	/*
	 * Ours, as they stand and as the peer last heard them; and the peer's.
	 */
	unsigned int notices;
	unsigned int notices_told;
	unsigned int peer_notices;
	/* When its sends last reached their limit. */
	uint64_t filled_at;

	/* The send queue's requests: a ring, in the order of posting. */
	struct rs_wqe *ring;
	unsigned int oldest;
	unsigned int next;

	struct rs_qp qp;
	struct rdma_cm_id *id;
	struct rs_node by_qp;
	uint32_t flush_key;
	unsigned int peer_features;
	/* Our key that the frame being received has invalidated, or zero. */
	uint32_t invalidated;
	/* The queue pair has been able to receive. */
	bool live;
	bool opened;
	/* The frames or raw messages that have arrived. */
	uint64_t heard;
	/* We have given up connecting. */
	bool unreachable;
	/* So said the latest rejection. */
	bool nobody_listens;
	unsigned int quiet_looks;
	/* The peer's stream has a gap or a lie in it; drop what follows. */
	bool deaf;
	int err;

	struct rs_peer *peer;
	unsigned int attempts;
	struct rs_route route;

	/* For rdmastor-stat. */
	uint32_t number;
	enum rs_resource stalled_on;
	/* What next_rdma() lacked when it last refused, but for a buffer. */
	enum rs_resource rdma_lacks;
	uint32_t stalls[RS_STALL_KINDS];
	uint64_t rdmas_posted;
	struct rs_idle_clock stillness;

	uint64_t give_up_at;
	uint64_t deadline;

	/* Places on the engine's lists of the same names. */
	struct rs_list conns;
	struct rs_list ready;
	struct rs_list starved;
	struct rs_list timed;
	struct rs_list failed;
};

/* Finds or makes the peer, and takes a reference. */
struct rs_peer *rs_peer_lookup(struct rs_worker *worker,
			       const union rs_addr *name);
/* Makes one that no lookup finds. */
struct rs_peer *rs_peer_create(void);
void rs_peer_free(struct rs_worker *worker, struct rs_peer *peer);

static inline struct rs_peer *rs_peer_hold(struct rs_peer *peer)
{
	peer->refs++;
	return peer;
}

static inline void rs_peer_put(struct rs_worker *worker, struct rs_peer *peer)
{
	if (rs_unlikely(!--peer->refs))
		rs_peer_free(worker, peer);
}

/*
 * Gives @peer a connection, which takes messages at once and opens later. A
 * socket's peer gets none, but -ENOTCONN.
 */
int rs_peer_connect(struct rs_worker *worker, struct rs_peer *peer);

/* For a peer in doubt that is awaited: finds out whether it still lives. */
void rs_peer_inquire(struct rs_worker *worker, struct rs_peer *peer);

/* Posts as much of what the connection wants as its credits allow. */
void rs_conn_tx_progress(struct rs_conn *conn);
/*
 * The same, for a call of the application's. If it promises @more, the burst is
 * held until a call that does not, to any peer, or until the engine is polled.
 */
void rs_conn_submit(struct rs_conn *conn, bool more);

/* Between polls, nothing else leaves a connection on that list. */
static inline bool rs_conn_holds_burst(const struct rs_conn *conn)
{
	return rs_list_linked(&conn->ready);
}

/*
 * For a connection at its limit of sends: whether the application has paused
 * since, so that they have probably completed. In a burst, waiting is better.
 */
bool rs_conn_worth_a_poll(const struct rs_conn *conn);

/* What keeps a frame, with requests or without, or an RDMA request waiting. */
enum rs_resource rs_conn_frame_awaits(const struct rs_conn *conn, bool request);
enum rs_resource rs_conn_rdma_awaits(const struct rs_conn *conn);

/* A pinned buffer, or NULL: then the connection is pumped when one is free. */
struct rs_buf *rs_conn_get_buf(struct rs_conn *conn);

/* For one that has ended: whether that is since the peer has closed. */
bool rs_conn_peer_has_left(const struct rs_conn *conn);

/*
 * The one way in which a connection ends. It only halts the connection, so it
 * is safe anywhere; the engine reaps it later, and the protocol hears then.
 */
void rs_conn_fail(struct rs_conn *conn, int err);

#endif
