/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The completion queue and the shared receive queue that all of an endpoint's
 * queue pairs use, and the queue pairs themselves.
 *
 * Before rdma-core 37.4, 39.2, 40.1 and 41, mlx5 corrupts a bind that starts
 * two blocks before the end of the send ring. No call tells the version. So
 * there a queue pair that binds counts its blocks, and pads that place with a
 * request that does nothing. The ring is longer than all that can be
 * outstanding, so one more entry is room enough for that.
 */
#ifndef RS_HW_QUEUES_H
#define RS_HW_QUEUES_H

#include <endian.h>

#include "hw/device.h"

struct rs_queues {
	struct rs_device *device;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	/* NULL where each queue pair has a receive queue of its own. */
	struct ibv_srq *srq;
	/* As asked for: bnxt_re reports entries that it keeps for itself. */
	size_t cq_depth;
	size_t cq_reserved;
	size_t cq_limit;
	/* The owner sets this if its queue pairs may bind windows. */
	bool has_binds;
};

/* Seven means "for ever" to Soft-RoCE, and a dead peer must be noticed. */
#define RS_RETRY_COUNT 6

struct rs_qp {
	struct ibv_qp *verbs;
	unsigned int inline_size;
	/* Once it has started: how soon it repeats a request, in nanoseconds.
	 */
	uint64_t resend_time;
	/* In bytes; see limit_requests() in cm.c. */
	size_t largest_read;
	size_t largest_write;
	/* Zero unless binds are padded. The ring is a multiple of it. */
	uint32_t ring_blocks;
	uint32_t blocks_posted;
	/* Where a completion is reserved for the padding, or NULL. */
	struct rs_queues *queues;
};

/* A block of mlx5's send ring has 64 bytes. */
#define RS_BIND_BLOCKS 3
#define RS_UNBIND_BLOCKS 2

struct rs_send_wr {
	/* First, so that it can be pointed at just past an array's end. */
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

struct rs_recv_wr {
	/* First, so that it can be pointed at just past an array's end. */
	struct ibv_recv_wr wr;
	struct ibv_sge sge;
};

/*
 * With an @srq_depth of zero, there is no shared receive queue. A completion
 * queue that the device cannot resize has @fixed_cq_depth entries.
 */
int rs_queues_open(struct rs_queues *queues, struct rs_device *device,
		   size_t srq_depth, size_t fixed_cq_depth, void *owner);
/* Also accepts queues that are zeroed, or that failed to open. */
void rs_queues_close(struct rs_queues *queues);

/*
 * Sets room aside in the completion queue, which grows to suit, so that it
 * cannot overrun. Fails with -ENOSPC at the device's limit.
 */
int rs_queues_reserve(struct rs_queues *queues, size_t entries);

static inline void rs_queues_release(struct rs_queues *queues, size_t entries)
{
	queues->cq_reserved -= entries;
}

static inline int rs_queues_poll(struct rs_queues *queues, struct ibv_wc *wc,
				 int count)
{
	return ibv_poll_cq(queues->cq, count, wc);
}

/* Once armed, the next completion makes the descriptor readable. */
static inline int rs_queues_fd(const struct rs_queues *queues)
{
	return queues->channel->fd;
}

int rs_queues_arm(struct rs_queues *queues);
/* Returns whether the descriptor was readable, which disarms the queue. */
bool rs_queues_take_wakeup(struct rs_queues *queues);

static inline void rs_recv_wr_set(struct rs_recv_wr *request, uint64_t id,
				  struct ibv_sge local)
{
	request->sge = local;
	request->wr = (struct ibv_recv_wr){ .wr_id = id,
					    .next = (void *)(request + 1),
					    .sg_list = &request->sge,
					    .num_sge = local.length != 0 };
}

/*
 * Posts an array as one chain, to @qp or without one to the shared queue.
 * Returns how many the queue took.
 */
static inline size_t rs_queues_post_recv(struct rs_queues *queues,
					 struct rs_qp *qp,
					 struct rs_recv_wr *chain, size_t count)
{
	struct ibv_recv_wr *refused = &chain->wr;

	chain[count - 1].wr.next = NULL;
	if (rs_likely(!(
		    qp ? ibv_post_recv(qp->verbs, &chain->wr, &refused) :
			 ibv_post_srq_recv(queues->srq, &chain->wr, &refused))))
		return count;
	return (size_t)(rs_container_of(refused, struct rs_recv_wr, wr) -
			chain);
}

/* @recv_depth counts only without a shared receive queue. */
int rs_qp_create(struct rs_qp *qp, struct rs_queues *queues,
		 unsigned int send_depth, unsigned int recv_depth, void *owner);
/* After this the queue pair neither sends, receives nor acknowledges. */
void rs_qp_halt(struct rs_qp *qp);
/* After this the device touches none of its buffers. */
void rs_qp_destroy(struct rs_qp *qp);

static inline uint32_t rs_qp_number(const struct rs_qp *qp)
{
	return qp->verbs->qp_num;
}

static inline void rs_wr_set(struct rs_send_wr *request,
			     enum ibv_wr_opcode opcode, struct ibv_sge local)
{
	request->sge = local;
	request->wr.next = (void *)(request + 1);
	request->wr.sg_list = &request->sge;
	/* To some devices, a length of zero stands for 2 GiB. */
	request->wr.num_sge = local.length != 0;
	request->wr.opcode = opcode;
	request->wr.send_flags = 0;
	request->wr.imm_data = 0;
}

static inline void rs_wr_set_remote(struct rs_send_wr *request, uint64_t addr,
				    uint32_t key)
{
	request->wr.wr.rdma.remote_addr = addr;
	request->wr.wr.rdma.rkey = key;
}

/*
 * Changes the opcode, to one that may carry immediate data or a key to
 * invalidate.
 */
static inline void rs_wr_set_imm_or_inv(struct rs_send_wr *request,
					enum ibv_wr_opcode opcode,
					uint32_t extra)
{
	request->wr.opcode = opcode;
	if (opcode == IBV_WR_SEND_WITH_INV)
		request->wr.invalidate_rkey = extra;
	else
		request->wr.imm_data = htobe32(extra);
}

/* For a new queue pair with @depth entries, one of them for the padding. */
void rs_qp_count_blocks(struct rs_qp *qp, unsigned int depth);

static inline bool rs_qp_bind_needs_padding(const struct rs_qp *qp)
{
	return qp->ring_blocks &&
	       !((qp->blocks_posted + RS_BIND_BLOCKS - 1) % qp->ring_blocks);
}

int rs_qp_post_padded(struct rs_qp *qp, struct ibv_send_wr *first);

/* Posts an array with one doorbell. */
static inline int rs_qp_post(struct rs_qp *qp, struct rs_send_wr *chain,
			     size_t count)
{
	struct ibv_send_wr *refused;

	chain[count - 1].wr.next = NULL;
	if (rs_unlikely(qp->ring_blocks))
		return rs_qp_post_padded(qp, &chain->wr);
	return ibv_post_send(qp->verbs, &chain->wr, &refused) ? -EIO : 0;
}

/*
 * The key that a received SEND has invalidated, or zero. Soft-RoCE omits the
 * flag that says so, and other devices leave the field as they found it. So it
 * must be zero before each poll, and this makes it so again.
 */
static inline uint32_t rs_wc_take_invalidated(struct ibv_wc *wc)
{
	uint32_t key = wc->wc_flags & IBV_WC_WITH_IMM ? 0 :
							wc->invalidated_rkey;

	wc->invalidated_rkey = 0;
	return key;
}

/* For a failed receive. Soft-RoCE has its own word for it. */
static inline bool rs_wc_is_overlong(const struct ibv_wc *wc)
{
	return wc->status == IBV_WC_LOC_LEN_ERR ||
	       wc->status == IBV_WC_LOC_QP_OP_ERR;
}

/* What a failed completion means to the application, and to a person. */
int rs_wc_error(const struct ibv_wc *wc);
const char *rs_wc_text(const struct ibv_wc *wc);

#endif
