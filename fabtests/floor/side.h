/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One end of the connection: its queues, its buffers, and the burst of work
 * requests that it is building.
 *
 * There are no credits. The two ends are polled in turn, and each has more
 * receive buffers than the other can fill between two polls.
 */
#ifndef FT_FLOOR_SIDE_H
#define FT_FLOOR_SIDE_H

#include <stdbool.h>

#include "floor/port.h"

/* These are rdmastor's defaults. */
#define FLOOR_FRAME_SIZE (16 * 1024 + 64)
#define FLOOR_SENDS 4
#define FLOOR_READS 8

#define FLOOR_RECEIVES (4 * FLOOR_SENDS)

struct floor_side {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	uint32_t inline_size;
	/* FLOOR_SENDS frames to send from, then those to receive in. */
	char (*frames)[FLOOR_FRAME_SIZE];
	uint32_t frames_key;
	uint32_t frames_posted;
	uint32_t frames_sent;
	/* The mark of the last burst that has completed. */
	uint32_t mark;

	size_t burst_length;
	struct ibv_send_wr burst[FLOOR_SENDS + FLOOR_READS];
	struct ibv_sge burst_data[FLOOR_SENDS + FLOOR_READS];
};

typedef void floor_frame_handler(void *context, const char *frame, size_t size);

void floor_side_open(struct floor_side *side, const struct floor_port *port);

static inline bool floor_side_is_idle(const struct floor_side *side)
{
	return side->frames_sent == side->frames_posted;
}

/* The buffer for the next SEND, or NULL while too many are under way. */
static inline char *floor_side_next_frame(struct floor_side *side)
{
	if (side->frames_posted - side->frames_sent == FLOOR_SENDS)
		return NULL;
	return side->frames[side->frames_posted % FLOOR_SENDS];
}

void floor_side_add_frame(struct floor_side *side, size_t size);
void floor_side_add_read(struct floor_side *side, struct ibv_sge local,
			 uint64_t address, uint32_t key);
/* Posts the burst, if there is one, with one doorbell and one completion. */
void floor_side_post(struct floor_side *side, uint32_t mark);

/* Returns whether anything completed. Buffers are reposted in one chain. */
bool floor_side_poll(struct floor_side *side, floor_frame_handler *handle,
		     void *context);

#endif
