/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * ONC RPC calls on a link.
 *
 * A call is kept as it was sent, until its reply. When the connection drops,
 * all are sent again on a new one. Their keys belong to the domain, and so
 * still hold.
 *
 * Silence may be a dead server, or a slow call that a new connection would only
 * restart. So after half the timeout a second connection is tried, and if the
 * server takes it, the first gets the whole timeout.
 */
#ifndef UTIL_NFS_RPC_H
#define UTIL_NFS_RPC_H

#include "common/pipeline.h"
#include "nfs/header.h"

#define RPC_LONG_REPLY_SIZE (32 * KIB)

struct rpc_call {
	/* Its remainder by MAX_DEPTH is the call's slot. */
	uint32_t xid;
	bool is_pending;
	bool was_resent;
	struct chunk chunk;
	size_t len;
	uint32_t message[LINK_MESSAGE_SIZE / 4];
};

struct rpc {
	struct fabric *fabric;
	uint32_t program, version;
	/* Seconds to wait for a reply, and again after a resend. */
	double timeout;
	/* rpc_close() destroys it. */
	AUTH *auth;

	/* NULL between connections. */
	struct link *link;
	struct inline_limits limits;
	/* In a chunk. Each ERR_CHUNK lowers it. */
	size_t max_segments;
	uint32_t next_xid;
	struct rpc_call calls[MAX_DEPTH];

	/* The call that is being made up, and the length of its RPC header. */
	struct coder arguments;
	size_t prologue;
	uint32_t draft[LINK_MESSAGE_SIZE / 4];
	uint32_t reply[LINK_MESSAGE_SIZE / 4];
	uint32_t long_reply[RPC_LONG_REPLY_SIZE / 4];
};

/* What the server is to read or write for a call. */
struct rpc_bulk {
	enum chunk_kind kind;
	/* A reply chunk needs none of these. Only one call may have one. */
	const struct span *span;
	enum fi_rdmastor_way way;
	size_t max_segments;
};

/* Good until the next one. */
struct rpc_reply {
	unsigned int slot;
	/* The server may have carried the call out twice. */
	bool was_resent;
	/* There are no results: the call has to be made with fewer segments. */
	bool is_refused;
	size_t written;
	struct coder results;
};

/* The caller has set the first five members, and zeroed the rest. */
int rpc_open(struct rpc *rpc);
void rpc_close(struct rpc *rpc);

/* Starts a call, whose arguments go to the coder. */
struct coder *rpc_begin(struct rpc *rpc, uint32_t procedure);
/* For the call that was begun, if its arguments and results are no longer. */
size_t rpc_max_segments(const struct rpc *rpc, enum chunk_kind kind,
			size_t arguments_len, size_t results_len);
/* Sends it, or sends it anew. It may return -EAGAIN as span_map() does. */
int rpc_send(struct rpc *rpc, unsigned int slot, const struct rpc_bulk *bulk);
/* Waits for the reply to any call. Its keys are dead on return. */
int rpc_await(struct rpc *rpc, struct rpc_reply *reply);
/* Waits for the calls under way, and drops their replies. */
void rpc_drain(struct rpc *rpc);
/* Forgets every call. The next one connects again. */
void rpc_abandon(struct rpc *rpc);

#endif
