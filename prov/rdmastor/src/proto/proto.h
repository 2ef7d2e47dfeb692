/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The protocols' state on one worker: matching, and what is in flight. It
 * serves one connectionless endpoint, or all the connected ones that share it.
 * Other endpoints may borrow the former's peers to transmit to: a transmit
 * context, or any number that send no messages.
 *
 * Callers hold the worker's lock and have checked their arguments.
 */
#ifndef RS_PROTO_PROTO_H
#define RS_PROTO_PROTO_H

#include <rdma/fi_rma.h>

#include "mr/region.h"
#include "proto/ep.h"

/* Operations that may wait for one peer's credits before -FI_EAGAIN. */
#define RS_SEND_BACKLOG 1024

/* The largest inject on request. It fits a send buffer, so needs no MR. */
#define RS_INJECT_CEILING (16 * RS_KIB)

/* Payloads up to this size are kept without a call to malloc. */
#define RS_SMALL_COPY 256

/* See budget.h. */
struct rs_budget {
	/* Of unexpected messages. */
	size_t bytes;
	/* The user's, or one that follows the free memory. */
	size_t limit;
	/* The notices that any peer may be under. */
	unsigned int notices;

	/* Each with the worker's count of polls when it last fired. */
	struct rs_timer cq_timer;
	uint64_t polls_at_cq_check;
	struct rs_timer stall_timer;
	uint64_t polls_at_stall_check;
	/* Messages matched and READs posted, at the last stall check. */
	uint64_t progress;
	/* Checks in a row at which the application waited, and got nothing. */
	unsigned int stalled_checks;
};

struct rs_proto {
	struct rs_worker worker;
	/* For fi/, under the domain's lock: its endpoints, and their CQ. */
	size_t users;
	const void *shared_by;
	/* The pool of operations for endpoints that have no CQ. */
	struct rs_cq no_cq;

	struct rs_matcher tagged;
	struct rs_matcher untagged;
	/* The posted receives that are listed; see posted.h. */
	struct rs_table posted_by_context;
	/* Messages that a peek has claimed: by its context, and all of them. */
	struct rs_table claims;
	struct rs_list claimed;
	struct rs_budget budget;
	struct rs_rkey_reader key_reader;

	/* Rendezvous by id: some that we send, and those with a CTS out. */
	struct rs_table rndv_txs;
	struct rs_table open_cts;
	/* Of a rendezvous or an RMA operation. */
	uint64_t last_id;
	/* The rkeys that were opened for an RTS or an OFFER, and their bytes.
	 */
	size_t early_rkeys;
	size_t early_rkey_bytes;

	struct rs_pool unexpected_pool;
	struct rs_pool rndv_tx_pool;
	struct rs_pool rndv_rx_pool;
	struct rs_pool offer_pool;
	struct rs_pool rma_pool;
	struct rs_pool copy_pool;

	/* For rdmastor-stat: since when nobody has polled, or sent to us. */
	struct rs_idle_clock unpolled;
	struct rs_idle_clock unheard;
};

/* The arguments of a send or a receive. */
struct rs_call {
	struct rs_ep *ep;
	const struct iovec *iov;
	size_t count;
	/* The application's descriptor of the first piece, or NULL. */
	const struct rs_region *region;
	/* For a receive, NULL is any. */
	struct rs_peer *peer;
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;
	void *context;
	/* libfabric's, with the kind of call, and FI_COMPLETION if due. */
	uint64_t flags;
};

#define RS_RMA_IOV_LIMIT 1024

/* The far side of a read or a write, as long in all as the near side. */
struct rs_remote {
	const struct fi_rma_iov *segments;
	size_t count;
};

#define rs_proto_of(ptr) rs_container_of(ptr, struct rs_proto, worker)

/* Those of the domain's own rail, which has the application's keys. */
static inline struct rs_mr_pools *rs_proto_pools(const struct rs_proto *proto)
{
	return &proto->worker.domain->rail.pools;
}

/* Until the end of the block, none of the application's keys is revoked. */
#define rs_guard_keys(proto)                                      \
	rs_guard_inner(rs_rkey_reader_lock(rs_proto_pools(proto), \
					   &(proto)->key_reader))

/*
 * An rkey that is opened before the match may wait for ever, with its buffer
 * pinned. So all of them together get only half of the locked memory that
 * transfers may use, or they could leave none for what has been matched.
 */
static inline bool rs_proto_has_early_rkey(const struct rs_proto *proto,
					   size_t len)
{
	return proto->early_rkeys < proto->worker.options->header_keys &&
	       proto->early_rkey_bytes + len <=
		       rs_pools_transfer_budget(rs_proto_pools(proto)) / 2;
}

static inline void rs_proto_take_early_rkey(struct rs_proto *proto, size_t len)
{
	proto->early_rkeys++;
	proto->early_rkey_bytes += len;
}

static inline void rs_proto_return_early_rkey(struct rs_proto *proto,
					      size_t len)
{
	proto->early_rkeys--;
	proto->early_rkey_bytes -= len;
}

typedef void rs_rkey_step(struct rs_mr_pools *pools, struct rs_rkey *rkey);

static inline void rs_rkey_change(struct rs_proto *proto, struct rs_rkey *rkey,
				  rs_rkey_step *step)
{
	rs_guard_inner(&rs_proto_pools(proto)->lock);
	step(rkey->pools, rkey);
}

static inline struct rs_matcher *rs_proto_matcher(struct rs_proto *proto,
						  bool tagged)
{
	return tagged ? &proto->tagged : &proto->untagged;
}

/* The application's own MR of a call's buffer, or NULL. */
static inline struct rs_mr_entry *rs_call_mr(const struct rs_proto *proto,
					     const struct rs_call *call)
{
	struct rs_mr_entry *mr = call->region ? call->region->local_mr : NULL;

	/* The lkey of another domain would mean nothing here. */
	return mr && rs_mr_is_on(mr, rs_proto_pools(proto)->device) ? mr : NULL;
}

/*
 * For a message that may be a rendezvous. It holds that MR to its end, so the
 * application may close its own meanwhile.
 */
static inline void rs_op_hold_mr(struct rs_proto *proto, struct rs_op *op,
				 const struct rs_call *call)
{
	struct rs_mr_entry *mr = rs_call_mr(proto, call);

	if (!mr)
		return;
	op->holds_mr = true;
	op->is_plain = false;
	op->mr_pools = rs_proto_pools(proto);
	rs_guard_inner(&op->mr_pools->lock);
	op->mr = rs_mr_hold(mr);
}

static inline struct rs_mr_entry *rs_op_mr(const struct rs_op *op)
{
	return op->holds_mr ? op->mr : NULL;
}

static inline void rs_op_put_mr(struct rs_op *op)
{
	if (rs_likely(!op->holds_mr))
		return;
	op->holds_mr = false;
	rs_guard_inner(&op->mr_pools->lock);
	rs_mr_put(op->mr_pools, op->mr);
}

static inline void *rs_copy_alloc(struct rs_proto *proto, size_t len)
{
	return len <= RS_SMALL_COPY ? rs_pool_get(&proto->copy_pool) :
				      malloc(len);
}

static inline void rs_copy_free(struct rs_proto *proto, void *copy, size_t len)
{
	if (len <= RS_SMALL_COPY)
		rs_pool_put(&proto->copy_pool, copy);
	else
		free(copy);
}

/* setup.c */
/*
 * These two need the domain's lock instead. @proto is zeroed, and its worker
 * still needs ifaces. Its endpoints are closed before it is.
 */
int rs_proto_open(struct rs_proto *proto, struct rs_domain *domain,
		  enum rs_ep_type type);
void rs_proto_close(struct rs_proto *proto);

/* @ep is zeroed, but for what it wants. Its CQs may be NULL. */
void rs_ep_open(struct rs_proto *proto, struct rs_ep *ep);
/* Ends a connected endpoint's operations. It drops the lock to wait. */
void rs_ep_shut_down(struct rs_proto *proto, struct rs_ep *ep);
/* The same for a raw one, at once: what is under way fails. */
void rs_ep_abort(struct rs_proto *proto, struct rs_ep *ep);
/*
 * Delivers what is queued, until nothing has gone for the linger time, and ends
 * the rest with no completion; see close_error. It drops the lock to wait. The
 * caller holds no peer any more.
 */
void rs_ep_close(struct rs_proto *proto, struct rs_ep *ep);
/* These two leave the connections to the worker's other users. */
void rs_ep_close_borrower(struct rs_proto *proto, struct rs_ep *ep,
			  bool sends_messages);
/* Afterwards @ep has no CQ or counter, and its messages wait as unexpected. */
void rs_ep_close_receives(struct rs_proto *proto, struct rs_ep *ep);

/* dispatch.c */
extern const struct rs_upcalls rs_proto_upcalls;

/* dump.c; for rs_domain.dump. */
void rs_domain_dump(struct rs_domain *domain, uint64_t now);

#endif
