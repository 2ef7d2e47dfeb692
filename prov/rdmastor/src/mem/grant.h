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
#ifndef RS_MEM_GRANT_H
#define RS_MEM_GRANT_H

#include "mem/directory.h"

enum rs_grant_state {
	RS_GRANT_DEAD,
	RS_GRANT_OPEN,
	/* A type 2 window, which its owner has to bind on a data queue pair. */
	RS_GRANT_AWAITS_QP,
	RS_GRANT_AWAITS_BIND,
	RS_GRANT_AWAITS_UNBIND,
};

enum rs_grant_use {
	/* One peer reads one message. It may be copied instead. */
	RS_GRANT_FOR_TRANSFER,
	/* The key must work from any connection. */
	RS_GRANT_FOR_APPLICATION,
	/* The same, for pages of our own that peers address from 0. */
	RS_GRANT_FOR_TABLE,
};

struct rs_inbox {
	struct rs_list completed;
	/* Binds and unbinds that its owner has yet to take. */
	size_t pending;
};

/* Zeroed, it is dead. It needs an inbox before it is opened. */
struct rs_grant {
	enum rs_grant_state state;
	enum rs_grant_use use;
	struct rs_range range;
	unsigned int access;
	uint32_t key;
	/* Why it died without being revoked. */
	int err;
	bool revoked;
	struct rs_pin *pin;
	/* A table has this instead. */
	struct ibv_mr *table;
	struct rs_mw *mw;
	struct rs_inbox *inbox;
	struct rs_listing listing;
};

static inline bool rs_grant_busy(const struct rs_grant *grant)
{
	return grant->state > RS_GRANT_OPEN;
}

static inline struct fi_rma_iov rs_grant_chunk(const struct rs_grant *grant)
{
	return (struct fi_rma_iov){ grant->range.start,
				    rs_range_len(grant->range), grant->key };
}

/* Whether the peer can revoke it, with a send that invalidates. */
static inline bool rs_grant_is_type_2(const struct rs_grant *grant)
{
	return grant->mw && grant->mw->verbs->type == IBV_MW_TYPE_2;
}

/* @access is a set of IBV_ACCESS_REMOTE_* bits. Fails as pinning does. */
int rs_grant_open(struct rs_mem *mem, struct rs_grant *grant,
		  struct rs_range range, unsigned int access,
		  enum rs_grant_use use);
/*
 * Opens a type 2 window and nothing else. Its key is known at
 * once. Also fails with -EOPNOTSUPP without such windows, or -EAGAIN.
 */
int rs_grant_lease(struct rs_mem *mem, struct rs_grant *grant,
		   struct rs_range range, unsigned int access);
/* Harmless in any state. The grant is dead on return, or busy. */
void rs_grant_revoke(struct rs_mem *mem, struct rs_grant *grant);

/* The steps of a type 2 window, which need no inbox. */
void rs_grant_build_bind(struct rs_grant *grant, struct rs_send_wr *wr);
void rs_grant_bound(struct rs_mem *mem, struct rs_grant *grant);
void rs_grant_invalidated(struct rs_mem *mem, struct rs_grant *grant);
/* Its queue pair is halted, and cannot be destroyed while it is bound. */
void rs_grant_abandon(struct rs_mem *mem, struct rs_grant *grant);

static inline void rs_inbox_init(struct rs_inbox *inbox)
{
	rs_list_init(&inbox->completed);
	inbox->pending = 0;
}

/* The next grant that has become open or dead, or NULL. */
struct rs_grant *rs_inbox_next(struct rs_mem *mem, struct rs_inbox *inbox);

/*
 * For the application, which expects an answer. These wait, dropping the
 * lock. The first opens zeroed grants for all of @pieces, or none.
 */
int rs_grants_open(struct rs_mem *mem, struct rs_grant *grants,
		   const struct iovec *pieces, size_t count,
		   unsigned int access);
/* The key of a table may be read, and is not listed. */
int rs_grant_open_table(struct rs_mem *mem, struct rs_grant *grant,
			struct rs_range range);
void rs_grants_close(struct rs_mem *mem, struct rs_grant *grants, size_t count);

#endif
