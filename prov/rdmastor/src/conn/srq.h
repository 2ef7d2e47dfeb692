/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An endpoint's shared receive queue, and the windows that are cut from it.
 *
 * Every buffer is posted, except between a poll and the repost that follows
 * it. Windows change only outside that gap, and together never exceed the
 * buffers, so each credit that a peer holds has a posted buffer behind it.
 *
 * Without a shared queue the windows are cut in the same way, but a buffer is
 * posted only once a window takes it, to that connection's own queue. It comes
 * off that only with a frame. So an idle window is recalled again and again,
 * and each answer frees the one buffer that it arrives in.
 */
#ifndef RS_CONN_SRQ_H
#define RS_CONN_SRQ_H

#include "base/list.h"
#include "conn/credits.h"
#include "hw/queues.h"
#include "mr/buffers.h"
#include "stat/stats.h"

/* Marks the completions of receives, whose opcode is lost on an error. */
#define RS_RECV_ID 1U

/* The most buffers that one call reposts. */
#define RS_REPOST_BATCH 32

struct rs_rx_credits {
	struct rs_credits credits;
	/* On the list of borrowers while above the floor, or trying to be. */
	struct rs_list borrowing;
	uint64_t active_at;

	/* Without a shared queue: what its queue pair holds, oldest first. */
	struct rs_qp *qp;
	struct rs_buf *oldest;
	struct rs_buf *newest;
	unsigned int posted;
	bool draining;
};

/*
 * A queue pair that dies in the middle of a frame may take the buffer with it,
 * and no completion tells. So each death puts one buffer in doubt, and those
 * are promised to nobody. Buffers are used in the order of posting, so a lost
 * one shows as a gap once a later one has completed. That is certain after one
 * frame more than the connections that could each have had one under way.
 */
struct rs_srq_audit {
	size_t in_doubt;
	size_t under_audit;
	size_t frames_left;
	/* Buffers are stamped from 1 as they are posted; these wrap round. */
	uint32_t last_posted;
	uint32_t highest_completed;
	uint32_t completed;
};

struct rs_srq {
	struct rs_queues *queues;
	const struct rs_options *options;
	struct rs_stats *stats;
	struct rs_buffers buffers;
	bool is_shared;
	size_t depth;
	/* Or, without a shared queue, ready to be. */
	size_t posted;
	/* The sum of all windows, and how many there are. */
	size_t promised;
	size_t windows;
	/* Least recently active first. */
	struct rs_list borrowers;
	size_t borrower_count;
	/* Counts frames received. Idleness is measured on it. */
	uint64_t clock;
	/* How often a window could not grow. */
	uint64_t refusals;
	struct rs_srq_audit audit;
};

static inline bool rs_srq_can_share(const struct rs_options *options,
				    const struct rs_device_limits *limits)
{
	return options->srq && limits->srq_depth >= 2 * RS_MIN_RX_CREDITS;
}

/* Works out the depth. The caller then creates @queues to suit. */
void rs_srq_init(struct rs_srq *srq, struct rs_queues *queues,
		 struct rs_mr_pools *pools, const struct rs_options *options,
		 struct rs_stats *stats);
/* After the queues are closed. */
void rs_srq_destroy(struct rs_srq *srq);

/* Opens a window of the floor's size. -ENOSPC means that a queue is full. */
int rs_srq_join(struct rs_srq *srq, struct rs_rx_credits *window,
		struct rs_qp *qp);
/* Without a shared queue, posts what the window lacks. Its credits follow. */
int rs_srq_fill(struct rs_srq *srq, struct rs_rx_credits *window);
/* Without a shared queue: the window's oldest buffer has completed. */
void rs_srq_recycle(struct rs_srq *srq, struct rs_rx_credits *window);
/* After the queue pair is gone, and its completions have been polled. */
void rs_srq_leave(struct rs_srq *srq, struct rs_rx_credits *window,
		  bool was_live);

int rs_srq_repost(struct rs_srq *srq, struct rs_buf **bufs, size_t count);

/* Books a frame's header. */
static inline int rs_srq_receive(struct rs_srq *srq,
				 struct rs_rx_credits *window,
				 struct rs_credit_update update)
{
	int err = rs_credits_receive(&window->credits, update);

	if (rs_likely(err || !update.handback))
		return err;
	if (srq->is_shared)
		srq->promised -= update.handback;
	else
		rs_credits_grow(&window->credits, update.handback);
	return 0;
}

/*
 * After a repost, owes the peer its credits again and fits the window to its
 * demand. May recall another window, which it returns: that one has a NOOP due.
 */
struct rs_rx_credits *rs_srq_renew(struct rs_srq *srq,
				   struct rs_rx_credits *window);

#endif
