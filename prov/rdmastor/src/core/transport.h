/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The seam between protocols and transports.
 *
 * A transport carries frames to a peer, reliably and in order, and reads and
 * writes the peer's memory. It knows nothing of messages. It provides an iface,
 * which is its share of one worker, and connections. Each begins with the
 * structure of that name below, and brings a table of operations.
 *
 * Sending is by pull. The protocol queues work on the peer, sets a bit in
 * rs_peer.pending, and calls rs_conn_tx_progress(). The transport then pulls
 * through struct rs_upcalls as much as its credits allow. So what need not wait
 * leaves within the call, and what had to wait leaves together in one frame.
 *
 * A transport without a rail has no device to reach memory with. The protocol
 * then registers nothing, and the target's processor serves each READ and WRITE
 * through the access() upcall.
 *
 * A transport may carry a connection through a break. It then sends again what
 * the peer lacks, but for rendezvous, whose rkeys may have died with the path.
 * The protocol starts those anew; see the upcalls from interrupted() on.
 *
 * Besides moving data, a transport accepts connections: it finds the peer with
 * rs_peer_of_request(), and settles connects that cross or that go to itself.
 * Its handshake checks a version, and gives the peer its features and
 * incarnation. It sends rs_peer.notices with each frame and stores those it
 * gets in remote_notices, and keeps the fields of rs_conn that are marked
 * below.
 *
 * All of it runs under the worker's lock.
 */
#ifndef RS_CORE_TRANSPORT_H
#define RS_CORE_TRANSPORT_H

#include "core/timer.h"
#include "core/tx_credits.h"
#include "mr/buffers.h"
#include "mr/rkey.h"
#include "stat/snapshot.h"

/* What a frame holds after the transport's own header. */
#define RS_FRAME_ROOM (RS_BUF_SIZE - 8)

/* A write of up to this size may be a flag that its target polls, and resets.
 */
#define RS_FLAG_SIZE 64

/* With a rail: the most binds that may be outstanding ahead of frames. */
#define RS_CONN_BINDS 8

/* Without a rail: the most READs and WRITEs that may await their answers. */
#define RS_MAX_ACCESSES 8

/*
 * Notices are flow-control flags that one end of a connection shows the other.
 * The transport carries the whole set with every frame. proto/budget.h says
 * when FULL, STOP and CQ_FULL are given.
 */
#define RS_NOTICE_FULL 0x10U
#define RS_NOTICE_STOP 0x20U
/* The disconnection that follows is an orderly one. */
#define RS_NOTICE_CLOSING 0x40U
#define RS_NOTICE_CQ_FULL 0x80U
/* The peer's STOP or CQ_FULL is holding one of our requests back. */
#define RS_NOTICE_BLOCKED 0x100U
#define RS_NOTICES_HOLDING (RS_NOTICE_STOP | RS_NOTICE_CQ_FULL)
#define RS_NOTICES                                                 \
	(RS_NOTICE_FULL | RS_NOTICE_CLOSING | RS_NOTICES_HOLDING | \
	 RS_NOTICE_BLOCKED)

enum rs_wqe_kind {
	/* A frame without requests, or a keepalive. It takes no TX credit. */
	RS_WQE_RESPONSE,
	/* A frame with requests. */
	RS_WQE_REQUEST,
	/* What a struct rs_rdma describes. */
	RS_WQE_RDMA,
};

/* One entry of a connection's send queue. The transport owns the memory. */
struct rs_wqe {
	struct rs_conn *conn;
	enum rs_wqe_kind kind;
	bool is_read;
	/* The frame has a record that we await the peer's processor for. */
	bool solicits;
	/* With a rail: its messages for the delivered() upcall. */
	uint16_t deliveries;
	/* Set if the device blamed this very WQE. */
	int err;
	/* A send buffer, which the transport takes back on completion. */
	struct rs_buf *buf;
	/* An rkey of the peer's for this frame to invalidate, or zero. */
	uint32_t invalidate;
	/* Our rkeys to bind ahead of this frame; see rs_frame_bind(). */
	unsigned int bind_count;
	struct rs_rkey *binds;
	/* The rest belongs to the protocol. */
	union {
		/* The operations that complete with this frame. */
		struct rs_list ops;
		struct {
			/* NULL for a bind. */
			struct rs_rw_ctx *rw;
			struct rs_bind *bind;
			struct rs_mr_entry *mr;
			size_t offset;
			size_t len;
			/* While it is repeated in parts; see rs_rw_ctx. */
			bool end_is_checked;
		} rdma;
	};
};

/* A frame with one request, of three words and a payload. */
struct rs_short_frame {
	uint64_t words[3];
	const void *payload;
	size_t len;
	/* It counts as one of rs_wqe.deliveries. */
	bool awaits_delivery;
};

#define RS_SHORT_PAYLOAD (RS_FRAME_ROOM - 3 * sizeof(uint64_t))

enum rs_rdma_opcode {
	RS_OP_WRITE,
	RS_OP_READ,
	/* Completes once earlier writes are in the peer's memory. */
	RS_OP_FLUSH,
	/* Binds or invalidates the type 2 MW of rs_wqe.rdma.bind. */
	RS_OP_BIND_MW,
	/* The rest are for raw endpoints. */
	RS_OP_WRITE_IMM,
	RS_OP_SEND,
	RS_OP_SEND_IMM,
	RS_OP_SEND_INV,
};

struct rs_sge {
	void *addr;
	uint32_t len;
	uint32_t lkey;
};

/* The far side of a READ or a WRITE. */
struct rs_access {
	uint64_t addr;
	/* An rkey. Without a rail, that of a rendezvous is its id instead. */
	uint64_t key;
	/* What the operation has left from here; the key must allow it. */
	uint64_t span;
	/* The operation's number, which its other parts and its NOTIFY have
	 * too. */
	uint64_t id;
	bool is_rndv;
};

/* An operation on the peer's memory, as the protocol hands it down. */
struct rs_rdma {
	enum rs_rdma_opcode opcode;
	struct rs_sge local;
	struct rs_access remote;
	/* Immediate data, or the rkey to invalidate. */
	uint32_t imm;
};

/* A type 2 MW that has to be bound, or invalidated, on its connection. */
struct rs_bind {
	struct rs_list link;
	struct rs_rkey *rkey;
	/* Not called once the connection has broken. */
	void (*done)(struct rs_bind *bind);
	/* Set as it is posted. Clearing the WQE's pointer to it disowns it. */
	struct rs_wqe *wqe;
};

/* A raw endpoint's receive. Its completion fills in the rest. */
struct rs_recv_wqe {
	struct rs_list link;
	struct rs_sge local;
	uint32_t byte_len;
	/* A WRITE with immediate data took it, so it holds no bytes. */
	bool is_write;
	bool has_imm;
	uint32_t imm;
	uint32_t invalidated_rkey;
};

/* docs/architecture.md has the diagram. States are compared with < and >. */
enum rs_conn_state {
	/* A connected endpoint's, before fi_connect() or fi_accept(). */
	RS_CONN_IDLE,
	RS_CONN_CONNECTING,
	/* It was open, has broken, and is being made again. */
	RS_CONN_RESUMING,
	RS_CONN_OPEN,
	/* The peer has disconnected, and our last WQEs may yet complete. */
	RS_CONN_DRAINING,
	/* We have disconnected, and still acknowledge the peer's last WQEs. */
	RS_CONN_DISCONNECTING,
	/* Halted, and waiting for rs_conn_destroy(). */
	RS_CONN_FAILED,
};

/* For rdmastor-stat. */
struct rs_conn_stats {
	uint32_t number;
	enum rs_resource stalled_on;
	/* Why next_rdma() last refused, unless that was for a buffer. */
	enum rs_resource rdma_waits_for;
	uint32_t stalls[RS_STALL_KINDS];
	/* Frames, or raw messages. */
	uint64_t received;
	uint64_t rdmas_posted;
	uint32_t resumes;
};

struct rs_conn {
	const struct rs_conn_ops *ops;
	struct rs_worker *worker;
	struct rs_iface *iface;
	/* The connection holds a reference. */
	struct rs_peer *peer;
	enum rs_conn_state state;
	int err;
	bool was_open;
	/* It is to disconnect as soon as it has nothing more to send. */
	bool is_closing;
	bool is_backlogged;
	/* Keepalive ticks since anything completed; see keepalive.c. */
	unsigned int quiet_ticks;
	/* It runs "on_timer" until the connection opens, and while it resumes.
	 */
	struct rs_timer timer;
	void (*on_timer)(struct rs_timer *timer);
	unsigned int attempts;
	uint64_t give_up_at;
	/* The latest break. One that was planned has no cause. */
	struct {
		uint64_t at;
		int cause;
		bool is_reported;
	} broken;

	/* The transport keeps these up to date, as far as "stats". */
	struct rs_conn_limits {
		size_t read_size;
		size_t write_size;
		/* READs that the peer lets us have outstanding. */
		unsigned int reads;
		/* How soon a lost packet is sent again, in nanoseconds. */
		uint64_t retransmit_time;
		/* Binds work well on it, so its rkeys should be type 2 MWs. */
		bool can_bind;
	} limits;
	/* WQEs outstanding: frames, the rest, and the READs among the rest. */
	unsigned int sends;
	unsigned int rdmas;
	unsigned int reads;
	/* Binds posted ahead of frames. At RS_CONN_BINDS no frame is filled. */
	unsigned int binds;
	/*
	 * What the frames leave of FI_RDMASTOR_CONN_SENDS, and when that last
	 * ran out. A lone small message takes two, so that a burst of those is
	 * packed sooner, while larger frames can still fill the link.
	 */
	int send_room;
	uint64_t sends_full_at;
	struct rs_tx_credits tx_credits;
	unsigned int notices_sent;
	/* Our rkey that the frame being received has invalidated, or zero. */
	uint32_t invalidated_rkey;
	bool had_traffic;
	/* A bind has broken one of its QPs, so the next ones bind nothing. */
	bool bind_has_failed;
	/* The transport can resume it; and has a further rail for a stripe. */
	bool is_resumable;
	bool can_stripe;
	/* Connecting was given up while somebody needed the peer. */
	bool is_unreachable;
	/* One end or the other had reached a limit. */
	bool had_no_room;
	/* The last attempt found no listener at the peer's name. */
	bool was_refused;
	/* Raw only: the posted receives, oldest first. */
	struct rs_list recvs;
	size_t recv_count;
	struct rs_conn_stats stats;

	/* Places on the worker's lists. */
	struct rs_list link;
	struct rs_list ready;
	struct rs_list failed;
};

struct rs_conn_ops {
	/*
	 * Pulls the peer's pending work, and posts it. The state is OPEN.
	 * Without a rail, eager sends may complete within the call.
	 */
	void (*transmit)(struct rs_conn *conn);
	/*
	 * May be NULL. Sends a frame of three words and a payload past the
	 * queues, which are empty, and completes it. If it returns false, it
	 * has either done nothing, or failed the connection with the frame in
	 * doubt.
	 */
	bool (*send_short)(struct rs_conn *conn, uint64_t first,
			   uint64_t second, uint64_t third, const void *payload,
			   size_t len);
	/*
	 * May be NULL. The same for a frame that completes later, and whose WQE
	 * it gives, with no operation. After NULL it has done nothing.
	 */
	struct rs_wqe *(*post_short)(struct rs_conn *conn,
				     const struct rs_short_frame *frame);
	/*
	 * With a rail: a registered buffer for next_rdma() to copy through.
	 * After NULL, the transport calls rs_conn_tx_progress() when one is
	 * free.
	 */
	struct rs_buf *(*get_buf)(struct rs_conn *conn);
	/*
	 * Raw only, or else NULL: appends @recv to "recvs", and posts it as
	 * soon as it can.
	 */
	int (*post_recv)(struct rs_conn *conn, struct rs_recv_wqe *recv);
	/*
	 * With a rail: whether the peer has told of receiving every frame that
	 * may have had a request. *@last changes with each such frame.
	 */
	bool (*has_seen_requests)(const struct rs_conn *conn, uint32_t *last);
	/* With "can_stripe": opens the stripes that it lacks, in due course. */
	void (*want_stripes)(struct rs_conn *conn);
	/* Posts a WQE that the peer's device answers by itself. */
	void (*keepalive)(struct rs_conn *conn);
	/* Tells the peer. Its answer leads to rs_conn_on_disconnect(). */
	int (*disconnect)(struct rs_conn *conn);
	/* Stops all traffic. It makes no upcall, so it is safe anywhere. */
	void (*halt)(struct rs_conn *conn);
	/*
	 * Once halted: delivers what had arrived, makes the halted() upcall
	 * unless it never had a QP, fails the outstanding WQEs, and frees all
	 * but @conn's own memory.
	 */
	void (*destroy)(struct rs_conn *conn);

	/* For rdmastor-stat: what keeps a WQE of @kind from being posted. */
	enum rs_resource (*waits_for)(const struct rs_conn *conn,
				      enum rs_wqe_kind kind);
	void (*dump)(const struct rs_conn *conn, struct rs_snap_peer *record);
};

struct rs_iface {
	const struct rs_iface_ops *ops;
	/* The worker's next iface, or NULL. */
	struct rs_iface *next;
	struct rs_worker *worker;
	/* NULL for a transport that needs no device. */
	struct rs_rail *rail;
	struct rs_tx_credit_pool tx_credits;
	struct rs_timer tx_credit_review;
	/* A sleeper has its wakeup_fd(); see loans.h. */
	atomic_bool is_lent;
};

struct rs_iface_ops {
	/* Lets peers connect. It calls rs_iface_watch(). */
	int (*start)(struct rs_iface *iface);
	/* No connection is left. It frees @iface. */
	void (*close)(struct rs_iface *iface);
	/*
	 * Starts one with rs_conn_create() and rs_conn_connecting(). Fails with
	 * -ENXIO, having done nothing, to leave the peer to the next iface.
	 */
	int (*connect)(struct rs_iface *iface, struct rs_peer *peer);

	/*
	 * Handles one batch of completions, and marks the connections that they
	 * concern with rs_conn_set_ready(). Nothing is sent during a batch.
	 */
	void (*poll)(struct rs_iface *iface);
	/* The same for all that have completed so far. */
	void (*drain)(struct rs_iface *iface);
	/*
	 * Asks that the next completion make a watched descriptor readable. If
	 * that fails, the progress thread polls every millisecond instead.
	 */
	int (*arm)(struct rs_iface *iface);
	/* May be NULL. The same for the next solicited one; see async.h. */
	int (*arm_solicited)(struct rs_iface *iface);
	/*
	 * May be NULL. The watched descriptor that arm() concerns, or -1 if no
	 * completion is to be expected; and on_input() for just that one, which
	 * any thread may call.
	 */
	int (*wakeup_fd)(struct rs_iface *iface);
	bool (*take_wakeup)(struct rs_iface *iface);

	/*
	 * The progress thread calls these two: when a watched descriptor is
	 * readable, and for an event of the iface's rail. Without the one or
	 * the other, each may be NULL. The first returns whether a completion
	 * has used up either kind of arming.
	 */
	bool (*on_input)(struct rs_iface *iface);
	void (*on_rail_event)(struct rs_iface *iface,
			      const struct rs_device_event *event);
	/*
	 * With the domain's lock, for a connection that the application has
	 * accepted: takes the peer's answer, if that has arrived.
	 */
	void (*poll_handshake)(struct rs_conn *conn);
	void (*dump)(const struct rs_iface *iface,
		     struct rs_snap_endpoint *record);
};

/*
 * What the protocol provides. None of these may poll, and those that an iface's
 * poll() makes may not call rs_conn_tx_progress().
 */
struct rs_upcalls {
	/*
	 * From transmit(): writes up to @room bytes, and returns how many. Any
	 * record fits in RS_FRAME_ROOM. It adds requests only if @wqe is of
	 * kind RS_WQE_REQUEST.
	 */
	size_t (*fill_frame)(struct rs_peer *peer, struct rs_wqe *wqe, char *to,
			     size_t room);
	/* From transmit(): the responses filled in so far have been posted. */
	void (*responses_posted)(struct rs_peer *peer);
	/* From transmit(): returns false if the operation has to wait. */
	bool (*next_rdma)(struct rs_peer *peer, struct rs_wqe *wqe,
			  struct rs_rdma *rdma);

	/*
	 * For each WQE but RS_WQE_RESPONSE, in the order of posting. An error
	 * fails its operation. For a rendezvous, an error comes only when the
	 * connection breaks or ends.
	 */
	void (*complete)(struct rs_peer *peer, struct rs_wqe *wqe, int err);
	/* The peer has taken in a frame that had so many "deliveries". */
	void (*delivered)(struct rs_peer *peer, size_t count);
	/*
	 * The bytes are gone on return, and the peer may change them meanwhile.
	 * An error ends the connection.
	 */
	int (*receive)(struct rs_peer *peer, const char *bytes, size_t len);
	/*
	 * Without a rail: serves @len bytes of the peer's READ or WRITE, to or
	 * from @bytes. Fails with -EACCES, having copied nothing.
	 */
	int (*access)(struct rs_peer *peer, const struct rs_access *access,
		      enum rs_rdma_opcode opcode, void *bytes, size_t len);
	/* Raw only. @recv has left rs_conn.recvs. */
	void (*recv_done)(struct rs_peer *peer, struct rs_recv_wqe *recv,
			  int err);
	/* The last chance to free the MWs that are bound to the connection. */
	void (*halted)(struct rs_peer *peer);

	/*
	 * The connection is to resume, and has no WQEs. The rkeys of rendezvous
	 * are void, at both ends.
	 */
	void (*interrupted)(struct rs_peer *peer);
	/*
	 * From transmit(): copies a frame that the peer lacks, without what has
	 * become void. @wqe has its operations. Returns the new length.
	 */
	size_t (*refill_frame)(struct rs_wqe *wqe, char *to, const char *from,
			       size_t len);
	/*
	 * These two are for what next_rdma() gave, unless that was a bind or
	 * for a rendezvous. The first takes its MR back, but does not complete
	 * it. The second is like next_rdma(), and takes a part from the front
	 * of
	 * @old and @left. It is called until no local bytes are left.
	 */
	void (*recall_rdma)(struct rs_wqe *wqe);
	bool (*repeat_rdma)(struct rs_wqe *old, struct rs_rdma *left,
			    struct rs_wqe *wqe, struct rs_rdma *rdma);

	/* The rest come from core/. The protocol's peer begins with rs_peer. */
	size_t peer_size;
	void (*init_peer)(struct rs_peer *peer);
	/* The peer's features are now known. */
	void (*opened)(struct rs_peer *peer);
	/*
	 * The peer's connection has been destroyed, though peer->conn is still
	 * set, and what was under way fails. Deferred operations stay, and
	 * core/ reconnects for them. If it cannot, it calls this again with
	 * peer->conn NULL.
	 */
	void (*closed)(struct rs_peer *peer, int err);
	/* Nothing more will come from @peer; with NULL, from anyone. */
	void (*peer_lost)(struct rs_worker *worker, struct rs_peer *peer,
			  int err);
	/* A bind or an unbind on rs_worker.bind_done has completed. */
	void (*rkey_changed)(struct rs_rkey *rkey);
};

#endif
