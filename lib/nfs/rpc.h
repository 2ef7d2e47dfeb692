/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * ONC RPC calls on a channel.
 *
 * It connects when it has a call to send. When the connection drops, those that
 * are unanswered go again on a new one, with the same XIDs and new keys. Only
 * chunk lists are kept, since another list might not cover the same bytes.
 *
 * The time-out runs for the oldest call, so other traffic cannot hide one that
 * the server has dropped. Silence may be a dead server, or a slow call that a
 * new connection would only restart. So after half the time-out a second
 * connection is tried, and if the server takes it, the first gets all of it.
 * When the time is up, every call fails.
 */
#ifndef LIB_NFS_RPC_H
#define LIB_NFS_RPC_H

#include "lib/loop.h"
#include "lib/nfs/header.h"

#define RPC_LONG_REPLY_SIZE (32 * KIB)
/* A symbolic link's text, its name, and all around them. */
#define RPC_LONGEST_CALL (8 * KIB)

TAILQ_HEAD(rpc_calls, rpc_call);

/* Its owner zeroes it, and sets the first four members. */
struct rpc_call {
	uint32_t version, procedure;
	enum chunk_kind kind;
	/* It passes those that may_start() holds back. */
	bool is_urgent;

	/* NULL unless it is under way. */
	struct rpc_calls *list;
	TAILQ_ENTRY(rpc_call) in_list;
	/* Its remainder by MAX_DEPTH is the call's place in rpc->by_xid. */
	uint32_t xid;
	/* The server may have carried it out twice. */
	bool was_resent;
	/* It has yet to go on this connection. */
	bool awaits_resend;
	struct chunk chunk;
	/* Its share of rpc->bytes_asked. */
	size_t bytes_asked;
	/* What a reply chunk or a call chunk covers. */
	void *long_message;
	double retry_at;
};

struct rpc_reply {
	/* There are no results: the call has to be made with fewer segments. */
	bool is_refused;
	size_t written;
	struct coder results;
	/* The results lie in these bytes. */
	const char *bytes;
	size_t len;
};

struct rpc;

struct rpc_ops {
	bool (*may_start)(struct rpc *rpc);
	/* The data of a read or write chunk, and how many segments it may have.
	 */
	void (*offer)(struct rpc_call *call, struct span *span,
		      struct offer *offer);
	/* Each time that it is sent. */
	void (*put_arguments)(struct rpc_call *call, struct coder *out);
	/* Its keys are dead. With no @reply, rpc->error is the reason. */
	void (*finish)(struct rpc_call *call, struct rpc_reply *reply);
	void (*disconnected)(struct rpc *rpc);
};

struct rpc {
	const struct rpc_ops *ops;
	struct loop *loop;
	struct fabric *fabric;
	uint32_t program;
	/* Seconds to wait for a reply, and again after a resend. */
	double timeout;
	AUTH *auth;
	/* Calls are to have chunk lists, which servers do not invalidate. */
	bool makes_lists;

	struct channel channel, probe;
	bool has_connected, must_resend;
	struct inline_limits limits;
	/* In a chunk. Each ERR_CHUNK lowers it. */
	size_t max_segments;
	/* Of a call's RPC header. */
	size_t prologue;
	struct error error;

	struct rpc_calls urgent, waiting, sent, deferred;
	struct rpc_call *by_xid[MAX_DEPTH];
	unsigned int sent_count;
	/* The write chunks of those, and the server's latest credit grant. */
	uint64_t bytes_asked;
	uint32_t credits;
	uint32_t next_xid;

	struct timer watchdog, retry;
	/* When the oldest call became so, or 0 while nothing is awaited. */
	double began;
	double quiet_since, give_up_at, probe_until, reconnect_at;
	/* How often give_up_at has been put off since. */
	unsigned int renewals;
	bool has_answered_probe;

	uint32_t body[RPC_LONGEST_CALL / 4];
};

/* The caller has set the first seven members, and zeroed the rest. */
void rpc_init(struct rpc *rpc);
/* For the loop's transmit(). */
void rpc_transmit(struct rpc *rpc);

void rpc_start(struct rpc *rpc, struct rpc_call *call);
void rpc_defer(struct rpc *rpc, struct rpc_call *call, double seconds);
/* Finishes it with rpc->error. If it was sent, the connection is dropped. */
void rpc_cancel(struct rpc *rpc, struct rpc_call *call);
/* The same for all, and for those that their handlers start. */
void rpc_fail_all(struct rpc *rpc);
/* The time that has passed so far is not to count. */
void rpc_restart_clock(struct rpc *rpc);

/* For a call whose arguments and results are no longer. */
size_t rpc_max_segments(const struct rpc *rpc, enum chunk_kind kind,
			size_t arguments_len, size_t results_len);

#endif
