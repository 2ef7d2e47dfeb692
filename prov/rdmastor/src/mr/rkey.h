/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Grants: a key that lets peers reach one range, with just the rights asked
 * for, until it is revoked.
 *
 * A grant is a window over a pin where it can be, and otherwise a region
 * of the exact range. So opening one never waits for a window, and a bind that
 * fails costs only time.
 *
 * Binds and unbinds complete later. Whoever polls the side queue only sorts its
 * completions into their owners' inboxes. A grant thus changes only in its
 * owner's own calls, and the owner must keep it until it is dead.
 */
#ifndef RS_MR_RKEY_H
#define RS_MR_RKEY_H

#include "mr/rkey_table.h"

enum rs_rkey_state {
	RS_RKEY_DEAD,
	RS_RKEY_OPEN,
	/* A type 2 window, which its owner has to bind on a data queue pair. */
	RS_RKEY_AWAITS_QP,
	RS_RKEY_AWAITS_BIND,
	RS_RKEY_AWAITS_UNBIND,
};

enum rs_rkey_use {
	/* One peer reads one message. It may be copied instead. */
	RS_RKEY_FOR_TRANSFER,
	/* The key must work from any connection. */
	RS_RKEY_FOR_APPLICATION,
	/* The same, for pages of our own that peers address from 0. */
	RS_RKEY_FOR_TABLE,
};

struct rs_bind_done {
	struct rs_list completed;
	/* Binds and unbinds that its owner has yet to take. */
	size_t pending;
};

/* Zeroed, it is dead. It needs an inbox before it is opened. */
struct rs_rkey {
	enum rs_rkey_state state;
	enum rs_rkey_use use;
	struct rs_range range;
	unsigned int access;
	uint32_t key;
	/* Why it died without being revoked. */
	int err;
	bool revoked;
	struct rs_mr_entry *mr;
	/* A table has this instead. */
	struct ibv_mr *table;
	struct rs_mw *mw;
	struct rs_bind_done *bind_done;
	struct rs_rkey_entry entry;
};

static inline bool rs_rkey_busy(const struct rs_rkey *rkey)
{
	return rkey->state > RS_RKEY_OPEN;
}

static inline struct fi_rma_iov rs_rkey_rma_iov(const struct rs_rkey *rkey)
{
	return (struct fi_rma_iov){ rkey->range.start,
				    rs_range_len(rkey->range), rkey->key };
}

/* Whether the peer can revoke it, with a send that invalidates. */
static inline bool rs_rkey_is_mw2(const struct rs_rkey *rkey)
{
	return rkey->mw && rkey->mw->verbs->type == IBV_MW_TYPE_2;
}

/* @access is a set of IBV_ACCESS_REMOTE_* bits. Fails as pinning does. */
int rs_rkey_open(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		 struct rs_range range, unsigned int access,
		 enum rs_rkey_use use);
/*
 * Opens a type 2 window and nothing else. Its key is known at
 * once. Also fails with -EOPNOTSUPP without such windows, or -EAGAIN.
 */
int rs_rkey_open_mw2(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		     struct rs_range range, unsigned int access);
/* Harmless in any state. The grant is dead on return, or busy. */
void rs_rkey_revoke(struct rs_mr_pools *pools, struct rs_rkey *rkey);

/* The steps of a type 2 window, which need no inbox. */
void rs_rkey_build_bind(struct rs_rkey *rkey, struct rs_send_wr *wr);
void rs_rkey_bound(struct rs_mr_pools *pools, struct rs_rkey *rkey);
void rs_rkey_invalidated(struct rs_mr_pools *pools, struct rs_rkey *rkey);
/* Its queue pair is halted, and cannot be destroyed while it is bound. */
void rs_rkey_abandon(struct rs_mr_pools *pools, struct rs_rkey *rkey);

static inline void rs_bind_done_init(struct rs_bind_done *bind_done)
{
	rs_list_init(&bind_done->completed);
	bind_done->pending = 0;
}

/* The next grant that has become open or dead, or NULL. */
struct rs_rkey *rs_bind_done_next(struct rs_mr_pools *pools,
				  struct rs_bind_done *bind_done);

/*
 * For the application, which expects an answer. These wait, dropping the
 * lock. The first opens zeroed grants for all of @pieces, or none.
 */
int rs_rkeys_open(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		  const struct iovec *pieces, size_t count,
		  unsigned int access);
/* The key of a table may be read, and is not listed. */
int rs_rkey_open_table(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		       struct rs_range range);
void rs_rkeys_close(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		    size_t count);

#endif
