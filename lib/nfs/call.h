/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NFS call of either version. It starts with a file handle, and its reply
 * with a status. A call that the server puts off is made again, unseen by its
 * owner. An exchange is a call that a thread waits for.
 */
#ifndef LIB_NFS_CALL_H
#define LIB_NFS_CALL_H

#include "lib/nfs/nfs.h"
#include "lib/nfs/rpc.h"

/* NFS 3's JUKEBOX, and NFS 4's DELAY. */
#define NFS_LATER 10008
#define NFS4_GRACE 10013
#define NFS4_COMPOUND 1

struct client;
struct nfs_call;

struct nfs_call_ops {
	/* What follows the handle: in NFS 4, op_count operations. */
	void (*put)(struct nfs_call *call, struct coder *out);
	/*
	 * @status is the server's. If it is negative there is no @reply, and
	 * the reason is in rpc.error. After success, what is left of the
	 * results answers what put() wrote.
	 */
	void (*finish)(struct nfs_call *call, int status,
		       struct rpc_reply *reply);
	/* As in rpc_ops. */
	void (*offer)(struct nfs_call *call, struct span *span,
		      struct offer *offer);
};

struct nfs_call {
	struct rpc_call rpc;
	struct client *client;
	const struct nfs_call_ops *ops;
	/* NULL if it has none. */
	const struct nfs_handle *handle;
	/* Since when the server has said to try later, or 0. */
	double put_off_since;
	/* An earlier copy may have been carried out, and its reply lost. */
	bool may_have_run;
	/* Nobody waits for it. */
	bool is_internal;

	/* NFS 4. A call that is not idempotent has its reply cached. */
	uint32_t op_count;
	bool is_sessionless, is_cached, ignores_lost_state;
	struct slot *slot;
};

struct exchange {
	struct nfs_call call;
	struct coder out, in;
	bool is_done;
	int status;
	struct error error;
	uint32_t arguments[RPC_LONGEST_CALL / 4];
	uint32_t results[RPC_LONG_REPLY_SIZE / 4];
};

extern const struct rpc_ops nfs_rpc_ops;

/* @procedure is NFS 3's; for NFS 4 it is the number of operations. */
void call_init(struct nfs_call *call, struct client *client,
	       const struct nfs_call_ops *ops, uint32_t procedure,
	       const struct nfs_handle *handle);
void call_start(struct nfs_call *call);
/* From an internal call's finish(). False once it has been put off too long. */
bool call_retry(struct nfs_call *call);
void call_cancel(struct nfs_call *call, const struct error *error);

/* These give a positive errno, and a negative one. */
int explain_status(struct error *error, int status);
int explain_malformed(struct error *error, const struct client *client);

/* A refusal that the server would have given. Returns @number. */
static inline int refuse(int number)
{
	error_format(&last_error, number, "%s", strerror(number));
	return number;
}

/* Returns the coder for the arguments. The loop is not locked. */
struct coder *exchange_begin(struct exchange *exchange, struct nfs *nfs,
			     uint32_t procedure,
			     const struct nfs_handle *handle);
/* Returns as the calls in nfs.h do. After success, exchange->in is open. */
int exchange_run(struct exchange *exchange);
/* The same with the loop locked. After @seconds it is cancelled. */
int exchange_run_briefly(struct exchange *exchange, double seconds);
/* Checks that the results were all there. */
int exchange_end(struct exchange *exchange);

#endif
