/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The least that rdmastor's protocol must do. Messages have one size and arrive
 * in order, so there is no matching, and a count says how far each step has
 * got.
 */
#ifndef FT_FLOOR_PROTOCOL_H
#define FT_FLOOR_PROTOCOL_H

#include "floor/keys.h"
#include "floor/side.h"

#define FLOOR_EAGER_LIMIT ((size_t)48 * 1024)

/* Precedes each piece of a copied message, or is the offer of a larger one. */
struct floor_header {
	uint32_t size;
	uint32_t key;
	uint64_t address;
};

/* A window of messages that lie end to end, the first with this number. */
struct floor_messages {
	struct ibv_mr *mr;
	size_t size;
	uint32_t first;
};

struct floor_sender {
	struct floor_side side;
	struct floor_keys keys;
	int monitor;
	struct floor_messages messages;
	/* Messages that have reached each step. */
	uint32_t posted;
	uint32_t framed;
	uint32_t completed;
	/* Bytes of the next message that are in frames already. */
	size_t offset;
};

struct floor_receiver {
	struct floor_side side;
	int monitor;
	struct floor_messages messages;
	struct floor_header offers[FLOOR_KEYS];
	/* Messages that have reached each step. */
	uint32_t offered;
	uint32_t reading;
	uint32_t completed;
	/* READs that have been posted. */
	uint32_t reads;
	/* Bytes of the next message that have been copied, or asked for. */
	size_t offset;
};

static inline bool floor_is_copied(const struct floor_messages *messages)
{
	return messages->size <= FLOOR_EAGER_LIMIT;
}

static inline char *floor_message(const struct floor_messages *messages,
				  uint32_t number)
{
	return (char *)messages->mr->addr +
	       (number - messages->first) * messages->size;
}

/* Both count from zero again, so nothing may be under way. */
void floor_sender_restart(struct floor_sender *sender,
			  struct floor_messages messages);
void floor_receiver_restart(struct floor_receiver *receiver,
			    struct floor_messages messages);

/* Sends the next message. */
void floor_send(struct floor_sender *sender);

/* Both return whether anything happened. */
bool floor_sender_poll(struct floor_sender *sender);
bool floor_receiver_poll(struct floor_receiver *receiver);

#endif
