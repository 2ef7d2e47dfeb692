/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The progress engine: many connections, over one completion queue and one
 * shared receive queue. They are those of one connectionless endpoint, or one
 * each of the connected endpoints that share it.
 *
 * The engine knows credits and connections, and the protocol above knows
 * messages. The protocol queues its work, sets a bit in the connection's
 * "wants" and pumps it. The engine then pulls that work through the callbacks
 * below, as credits allow. Whatever had to wait is thus packed into one frame,
 * and whatever did not leaves at once.
 *
 * Callers hold the engine's lock, except where a comment says otherwise.
 */
#ifndef RS_CONN_WORKER_H
#define RS_CONN_WORKER_H

#include "conn/conn.h"
#include "conn/domain.h"

enum rs_ep_type {
	/* It listens at its name, and connects to peers on first use. */
	RS_EP_RDM,
	/* Its connections are those of sockets. */
	RS_EP_MSG,
	/* The same, with no frames: the protocol posts its own receives. */
	RS_EP_RAW,
};

/* None of these may run the engine, and those within a poll may not pump. */
struct rs_upcalls {
	/* The protocol's connection begins with a struct rs_conn. */
	size_t conn_size;
	void (*init)(struct rs_conn *conn);
	/* May be NULL. The peer's traits are now known. */
	void (*opened)(struct rs_conn *conn);

	/*
	 * Fills up to RS_FRAME_ROOM bytes with responses, and with requests
	 * too if @wqe is of that kind. Returns the bytes used.
	 */
	size_t (*fill)(struct rs_conn *conn, struct rs_wqe *wqe, char *to);
	/* Every response that was filled in so far has been posted. */
	void (*responded)(struct rs_conn *conn);
	/* Builds the next RDMA request, or returns false if it has to wait. */
	bool (*next_rdma)(struct rs_conn *conn, struct rs_wqe *wqe,
			  struct rs_send_wr *wr);
	/*
	 * Once for each request frame and RDMA request, in the order of
	 * posting.
	 */
	void (*retire)(struct rs_conn *conn, struct rs_wqe *wqe, int err);

	/* The bytes are gone on return. An error ends the connection. */
	int (*receive)(struct rs_conn *conn, const char *bytes, size_t len);
	/* Raw only: receives can be posted, and the oldest has completed. */
	int (*started)(struct rs_conn *conn);
	void (*arrived)(struct rs_conn *conn, struct ibv_wc *wc);
	/* The application's operations on @conn that have not ended. */
	size_t (*unfinished)(struct rs_conn *conn);
	/* Whether one of them has yet to be posted, once the peer answers. */
	bool (*awaits_table)(struct rs_conn *conn);
	/* The queue pair has stopped, and is about to be destroyed. */
	void (*halted)(struct rs_conn *conn);
	/* All work is retired, and the device is done with the connection. */
	void (*closed)(struct rs_conn *conn, int err);
	/* Nothing more will ever arrive; engine->fault says why. */
	void (*broken)(struct rs_worker *worker);
	/* The same, from one peer. */
	void (*peer_lost)(struct rs_worker *worker, struct rs_peer *peer,
			  int err);

	/* A grant of the engine's inbox has become open or dead. */
	void (*rkey_changed)(struct rs_rkey *rkey);
	/* The protocol's timers. Returns when they are next due. */
	uint64_t (*run_timers)(struct rs_worker *worker, uint64_t now);
	/* Whether the application sleeps until something completes. */
	bool (*is_awaited)(struct rs_worker *worker);

	/* The protocol's part of a snapshot. */
	void (*describe)(struct rs_worker *worker,
			 struct rs_snap_endpoint *record);
	void (*add_waits)(struct rs_conn *conn, struct rs_snapshot *snapshot);
};

/* A frame's send buffer is counted as the frame, which costs nothing more. */
struct rs_buffer_tally {
	uint64_t for_rdma;
	/* None was free; and none could be added either. */
	uint64_t misses;
	uint64_t refusals;
};

/* How the service thread keeps an eye on the application; see service.c. */
struct rs_watch {
	/* Why the engine may need the thread. Its lock does not cover these. */
	atomic_bool called;
	bool has_input;
	uint64_t due;

	uint64_t next_look;
	uint64_t next_review;
	uint64_t next_check;
	uint64_t polls_seen;
	bool hurried;
	bool saw_backlog;
	bool standing_in;
	bool armed;
};

struct rs_worker {
	struct rs_lock lock;
	struct rs_domain *domain;
	enum rs_ep_type kind;
	const struct rs_upcalls *ops;
	/*
	 * May be NULL. Lets the owner hold a peer whose doubt would be
	 * forgotten.
	 */
	void (*remember)(struct rs_worker *worker, struct rs_peer *peer);
	const struct rs_options *options;
	unsigned int send_depth;

	struct rs_queues queues;
	struct rs_srq srq;
	struct rs_buffers send_buffers;
	struct rs_tx_credit_pool tx_credits;
	struct rs_bind_done bind_done;

	struct rs_table peers;
	struct rs_table by_qp;
	struct rs_list conns;
	/* To be pumped once the receives are reposted, or the burst ends. */
	struct rs_list ready;
	/* Waiting for a send buffer. */
	struct rs_list starved;
	struct rs_list timed;
	struct rs_list failed;
	size_t backlogged;

	uint64_t polls;
	struct ibv_wc wc[RS_REPOST_BATCH];
	struct rs_watch watch;
	/* The protocol's: what the application drives it through. */
	struct rs_list bindings;
	struct rs_stats stats;
	/* For rdmastor-stat. */
	uint32_t number;
	uint32_t conns_made;
	uint64_t stalls[RS_STALL_KINDS];
	struct rs_buffer_tally buffer_tally;
	struct rs_idle_clock stillness;
	struct rs_idle_clock silence;

	struct rs_cm cm;
	struct rs_routes routes;
	union rs_addr name;
	/* Its name stands in for a loopback one, so other hosts are refused. */
	bool is_host_only;
	/* For its connects; a socket has its own. */
	unsigned int features;
	uint8_t tos;
	uint64_t incarnation;
	uint64_t serial;

	bool closing;
	/* Set once the queues or the device have broken for good. */
	int fault;
	/* Why the latest queue pair could not be made, or zero. */
	int shortage;
	struct rs_list workers;
};

/*
 * These three need the domain's lock instead. @worker is zeroed but for its
 * kind. If it listens it takes @name, with a free port if that has none.
 */
int rs_worker_open(struct rs_worker *worker, struct rs_domain *domain,
		   const struct rs_upcalls *ops, const union rs_addr *name);
int rs_worker_rename(struct rs_worker *worker, const union rs_addr *name);
/* From here on peers can connect. Harmless if it has started. */
int rs_worker_start(struct rs_worker *worker);

/*
 * Delivers what is queued, until nothing has gone for the linger time, and ends
 * every connection and every grant. The caller has set "closing". It drops the
 * lock to wait.
 */
void rs_worker_stop(struct rs_worker *worker);
/* With the domain's lock, once it is stopped and nothing refers to a peer. */
void rs_worker_close(struct rs_worker *worker);

/*
 * Takes the buffers and the queue pair of one more connection, to see whether
 * they fit. It never connects, and lasts until the engine stops.
 */
int rs_worker_try_room(struct rs_worker *worker);

/* Drops the lock for a moment, in which the service thread can work. */
void rs_worker_pause(struct rs_worker *worker);

static inline bool rs_worker_holds_bursts(const struct rs_worker *worker)
{
	return !rs_list_empty(&worker->ready);
}

/* Pumps the connections on that list, which ends any burst. */
void rs_worker_flush_ready(struct rs_worker *worker);

/* Has the service thread look at the engine soon. It needs no lock. */
void rs_service_call(struct rs_worker *worker);

/* The rest of rs_worker_progress(), whose poll has returned @count. */
void rs_worker_carry_on(struct rs_worker *worker, int count);

/*
 * One batch of completions, on the application's behalf. Most calls find
 * nothing to do, and those end here.
 */
static inline void rs_worker_progress(struct rs_worker *worker)
{
	int count = rs_queues_poll(&worker->queues, worker->wc,
				   RS_REPOST_BATCH);

	worker->polls++;
	if (count || worker->bind_done.pending ||
	    rs_worker_holds_bursts(worker) || !rs_list_empty(&worker->failed))
		rs_worker_carry_on(worker, count);
}

/* The application is about to sleep, so the service thread takes over. */
void rs_worker_hand_over(struct rs_worker *worker);

#endif
