/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "floor/side.h"

#include "common/program.h"

#define INLINE_SIZE 256
#define FRAMES (FLOOR_SENDS + FLOOR_RECEIVES)
#define SEND_DEPTH (FLOOR_SENDS + FLOOR_READS)
#define CQ_DEPTH (SEND_DEPTH + FLOOR_RECEIVES)

struct receives {
	size_t count;
	struct ibv_recv_wr wr[FLOOR_RECEIVES];
	struct ibv_sge data[FLOOR_RECEIVES];
};

static void add_receive(const struct floor_side *side, struct receives *chain,
			uint64_t frame)
{
	size_t i = chain->count++;

	chain->data[i] = (struct ibv_sge){ (uintptr_t)side->frames[frame],
					   FLOOR_FRAME_SIZE, side->frames_key };
	chain->wr[i] = (struct ibv_recv_wr){ frame, &chain->wr[i + 1],
					     &chain->data[i], 1 };
}

static void post_receives(struct floor_side *side, struct receives *chain)
{
	struct ibv_recv_wr *refused;

	if (!chain->count)
		return;
	chain->wr[chain->count - 1].next = NULL;
	floor_check("ibv_post_srq_recv",
		    ibv_post_srq_recv(side->srq, chain->wr, &refused));
}

void floor_side_open(struct floor_side *side, const struct floor_port *port)
{
	struct ibv_srq_init_attr srq = { .attr = { FLOOR_RECEIVES, 1, 0 } };
	struct ibv_qp_cap capacity = { .max_send_wr = SEND_DEPTH,
				       .max_send_sge = 1,
				       .max_inline_data = INLINE_SIZE };
	struct receives chain = { 0 };
	struct ibv_mr *mr;

	*side = (struct floor_side){
		.cq = floor_cq_create(port, CQ_DEPTH),
		.srq = floor_need("ibv_create_srq",
				  ibv_create_srq(port->pd, &srq)),
		.frames = ft_alloc(FRAMES, FLOOR_FRAME_SIZE),
	};
	side->qp = floor_qp_create(port, side->cq, side->srq, &capacity);
	side->inline_size = capacity.max_inline_data;
	mr = floor_need("ibv_reg_mr", ibv_reg_mr(port->pd, side->frames,
						 FRAMES * FLOOR_FRAME_SIZE,
						 IBV_ACCESS_LOCAL_WRITE));
	side->frames_key = mr->lkey;
	for (uint64_t frame = FLOOR_SENDS; frame < FRAMES; frame++)
		add_receive(side, &chain, frame);
	post_receives(side, &chain);
}

static struct ibv_send_wr *add_request(struct floor_side *side,
				       enum ibv_wr_opcode opcode,
				       struct ibv_sge local)
{
	size_t i = side->burst_length++;
	struct ibv_send_wr *wr = &side->burst[i];

	side->burst_data[i] = local;
	wr->next = wr + 1;
	wr->sg_list = &side->burst_data[i];
	wr->num_sge = 1;
	wr->opcode = opcode;
	wr->send_flags = 0;
	return wr;
}

void floor_side_add_frame(struct floor_side *side, size_t size)
{
	struct ibv_sge local = { (uintptr_t)floor_side_next_frame(side),
				 (uint32_t)size, side->frames_key };
	struct ibv_send_wr *wr = add_request(side, IBV_WR_SEND, local);

	if (size <= side->inline_size)
		wr->send_flags = IBV_SEND_INLINE;
	side->frames_posted++;
}

void floor_side_add_read(struct floor_side *side, struct ibv_sge local,
			 uint64_t address, uint32_t key)
{
	struct ibv_send_wr *wr = add_request(side, IBV_WR_RDMA_READ, local);

	wr->wr.rdma.remote_addr = address;
	wr->wr.rdma.rkey = key;
}

void floor_side_post(struct floor_side *side, uint32_t mark)
{
	struct ibv_send_wr *last, *refused;

	if (!side->burst_length)
		return;
	last = &side->burst[side->burst_length - 1];
	last->next = NULL;
	last->send_flags |= IBV_SEND_SIGNALED;
	last->wr_id = (uint64_t)side->frames_posted << 32 | mark;
	side->burst_length = 0;
	floor_check("ibv_post_send",
		    ibv_post_send(side->qp, side->burst, &refused));
}

bool floor_side_poll(struct floor_side *side, floor_frame_handler *handle,
		     void *context)
{
	struct ibv_wc wc[CQ_DEPTH];
	int count = floor_cq_poll(side->cq, wc, CQ_DEPTH);
	struct receives chain;

	chain.count = 0;
	for (int i = 0; i < count; i++) {
		if (wc[i].opcode & IBV_WC_RECV) {
			handle(context, side->frames[wc[i].wr_id],
			       wc[i].byte_len);
			add_receive(side, &chain, wc[i].wr_id);
		} else {
			side->frames_sent = (uint32_t)(wc[i].wr_id >> 32);
			side->mark = (uint32_t)wc[i].wr_id;
		}
	}
	post_receives(side, &chain);
	return count;
}
