/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An rkey that lets peers reach one range, with just the rights asked for,
 * until it is revoked.
 *
 * Where possible it is that of an MW bound to a cached MR, and otherwise that
 * of an MR of exactly the range. So opening one never waits for a free MW, and
 * a failed bind only costs time: it falls back to an MR.
 *
 *   type 1 MW:  DEAD > AWAITS_BIND > OPEN > AWAITS_UNBIND > DEAD, or
 *               OPEN > DEAD if it is freed instead
 *   type 2 MW:  DEAD > AWAITS_FRAME > OPEN > DEAD, or unless the peer
 *               invalidates, OPEN > AWAITS_INVALIDATION > AWAITS_UNBIND > DEAD
 *   raw type 2: DEAD > AWAITS_QP > AWAITS_BIND > OPEN > DEAD, where the peer's
 *               invalidation may overtake the bind's completion
 *   MR:         DEAD > OPEN > DEAD
 *   no device:  DEAD > OPEN > DEAD
 *
 * Type 1 binds and unbinds run on the device's shared bind QP. Whoever polls
 * that only sorts the completions into each owner's rs_bind_done. An rkey thus
 * changes only within its owner's calls. The owner must keep it until it is
 * DEAD.
 *
 * A transfer's type 2 MW is bound on its connection's QP, just ahead of the
 * frame that names it. The QP keeps that order, so nobody awaits the bind. As a
 * rule the peer invalidates the rkey. Otherwise the owner does, on the same QP
 * and thus behind the bind.
 */
#ifndef RS_MR_RKEY_H
#define RS_MR_RKEY_H

#include "mr/rkey_table.h"

/* In nanoseconds. A bind takes a few microseconds. */
#define RS_BIND_PATIENCE 50000

enum rs_rkey_state {
	RS_RKEY_DEAD,
	RS_RKEY_OPEN,
	/* In these three, a type 2 MW needs a WQE on its owner's connection. */
	RS_RKEY_AWAITS_FRAME,
	RS_RKEY_AWAITS_QP,
	RS_RKEY_AWAITS_INVALIDATION,
	RS_RKEY_AWAITS_BIND,
	RS_RKEY_AWAITS_UNBIND,
};

enum rs_rkey_use {
	/* For one peer and one message, which can do without if this fails. */
	RS_RKEY_FOR_TRANSFER,
	/* The rkey must work on any connection. */
	RS_RKEY_FOR_APPLICATION,
	/* The same, for a grant or a mapping, which lasts for one request. */
	RS_RKEY_FOR_REQUEST,
	/* The same, for a zero-based piece table; see region.h. */
	RS_RKEY_FOR_TABLE,
};

struct rs_bind_done {
	struct rs_list completed;
	/* Binds and unbinds that are outstanding, or on @completed. */
	size_t pending;
};

/* Zeroed, it is DEAD. Set @bind_done before rs_rkey_open(). */
struct rs_rkey {
	/* Those that it was last opened in. */
	struct rs_mr_pools *pools;
	enum rs_rkey_state state;
	enum rs_rkey_use use;
	struct rs_range range;
	unsigned int access;
	uint32_t key;
	/* Why it is DEAD without having been revoked. */
	int err;
	bool revoked;
	struct rs_mr_entry *mr;
	/* The owner's MR, which is taken if it will do; or NULL. */
	struct rs_mr_entry *lent;
	/* For RS_RKEY_FOR_TABLE, instead of @mr. */
	struct ibv_mr *table;
	struct rs_mw *mw;
	struct rs_bind_done *bind_done;
	struct rs_rkey_entry entry;
	/* The next of a list; see rs_rkey_mirror(). */
	struct rs_rkey *mirror;
	/* The next that is bound ahead of the same frame. */
	struct rs_rkey *next_bind;
};

/* Will do in place of zeroing it. */
static inline void rs_rkey_init(struct rs_rkey *rkey,
				struct rs_bind_done *bind_done,
				struct rs_mr_entry *lent)
{
	rkey->state = RS_RKEY_DEAD;
	rkey->err = 0;
	rkey->mr = NULL;
	rkey->lent = lent;
	rkey->table = NULL;
	rkey->mw = NULL;
	rkey->bind_done = bind_done;
}

static inline bool rs_rkey_busy(const struct rs_rkey *rkey)
{
	return rkey->state > RS_RKEY_AWAITS_FRAME;
}

static inline struct fi_rma_iov rs_rkey_rma_iov(const struct rs_rkey *rkey)
{
	return (struct fi_rma_iov){ rkey->range.start,
				    rs_range_len(rkey->range), rkey->key };
}

/* Whether the peer can revoke it, by Send with Invalidate. */
static inline bool rs_rkey_is_mw2(const struct rs_rkey *rkey)
{
	return rkey->mw && rkey->mw->verbs->type == IBV_MW_TYPE_2;
}

/* @access is a set of RS_ACCESS_REMOTE_* bits. Fails as rs_mr_get() does. */
int rs_rkey_open(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		 struct rs_range range, unsigned int access,
		 enum rs_rkey_use use);
/*
 * Takes a type 2 MW for a transfer, and so knows the rkey before the bind.
 * Returns false, having done nothing, if there is none or no MR for it.
 */
bool rs_rkey_open_for_frame(struct rs_mr_pools *pools, struct rs_rkey *rkey,
			    struct rs_range range, unsigned int access);
/*
 * Takes type 2 MWs for all of @pieces or for none, with no fallback, so the
 * rkeys are known before the binds. Also fails with -EOPNOTSUPP without such
 * MWs, or -EAGAIN if too few are free.
 */
int rs_rkeys_open_mw2(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		      const struct iovec *pieces, size_t count,
		      unsigned int access);
/* Harmless in any state. On return the rkey is DEAD, or busy. */
void rs_rkey_revoke(struct rs_mr_pools *pools, struct rs_rkey *rkey);

/* The steps of a type 2 MW, which need no rs_bind_done. */
/* The bind or the invalidation that it awaits. */
void rs_rkey_build_wr(struct rs_rkey *rkey, struct rs_send_wr *wr);
/* That has completed. A bind ahead of a frame needs no such call. */
void rs_rkey_wr_done(struct rs_mr_pools *pools, struct rs_rkey *rkey);
void rs_rkey_invalidated(struct rs_mr_pools *pools, struct rs_rkey *rkey);
/* Its QP has failed, and cannot be destroyed while the MW is bound to it. */
void rs_rkey_abandon(struct rs_mr_pools *pools, struct rs_rkey *rkey);

static inline void rs_bind_done_init(struct rs_bind_done *bind_done)
{
	rs_list_init(&bind_done->completed);
	bind_done->pending = 0;
}

/* Polls @pools. Gives an rkey, of any rail, that has become OPEN or DEAD. */
struct rs_rkey *rs_bind_done_next(struct rs_mr_pools *pools,
				  struct rs_bind_done *bind_done);

/*
 * These wait for their binds, and drop the lock meanwhile. The first opens
 * zeroed @rkeys for all of @pieces or for none, and adds them to the rkey
 * table.
 */
int rs_rkeys_open(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		  const struct iovec *pieces, size_t count, unsigned int access,
		  enum rs_rkey_use use);
/* Read-only, and added to the table of "table_keys" instead. */
int rs_rkey_open_table(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		       struct rs_range range);
void rs_rkeys_close(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		    size_t count);

/*
 * An rkey works on one device. This turns *@key, which those calls have opened
 * in @pools, into an rkey of the device of @other with the same range and
 * rights. That lasts until the first is closed. Fails with -EACCES for an
 * unknown key, and otherwise as rs_mr_get() does.
 */
int rs_rkey_mirror(struct rs_mr_pools *pools, struct rs_mr_pools *other,
		   uint32_t *key);

#endif
