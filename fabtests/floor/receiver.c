/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies small messages out of their frames, and reads large ones. */
#include <string.h>

#include "floor/protocol.h"

#define READ_SIZE ((size_t)1 << 20)

void floor_receiver_restart(struct floor_receiver *receiver,
			    struct floor_messages messages)
{
	receiver->messages = messages;
	receiver->offered = receiver->reading = receiver->completed = 0;
	receiver->reads = receiver->side.mark = 0;
}

static void take_copies(void *context, const char *frame, size_t size)
{
	struct floor_receiver *receiver = context;
	const struct floor_messages *messages = &receiver->messages;
	struct floor_header header;

	for (const char *end = frame + size; frame < end;
	     frame += header.size) {
		char *message = floor_message(messages, receiver->completed);

		memcpy(&header, frame, sizeof(header));
		frame += sizeof(header);
		memcpy(message + receiver->offset, frame, header.size);
		receiver->offset += header.size;
		if (receiver->offset == messages->size) {
			receiver->offset = 0;
			receiver->completed++;
		}
	}
}

static void take_offers(void *context, const char *frame, size_t size)
{
	struct floor_receiver *receiver = context;

	for (size_t i = 0; i < size; i += sizeof(struct floor_header))
		memcpy(&receiver->offers[receiver->offered++ % FLOOR_KEYS],
		       frame + i, sizeof(struct floor_header));
}

static uint32_t reads_per_message(const struct floor_receiver *receiver)
{
	return (uint32_t)((receiver->messages.size - 1) / READ_SIZE + 1);
}

static void add_done(struct floor_receiver *receiver)
{
	struct floor_side *side = &receiver->side;
	uint32_t read = side->mark / reads_per_message(receiver);
	char *frame = floor_side_next_frame(side);

	if (!frame || receiver->completed == read)
		return;
	receiver->completed = read;
	memcpy(frame, &read, sizeof(read));
	floor_side_add_frame(side, sizeof(read));
}

static void add_read(struct floor_receiver *receiver)
{
	const struct floor_messages *messages = &receiver->messages;
	const struct floor_header *offer =
		&receiver->offers[receiver->reading % FLOOR_KEYS];
	size_t offset = receiver->offset, left = offer->size - offset;
	struct ibv_sge local = {
		(uintptr_t)floor_message(messages, receiver->reading) + offset,
		(uint32_t)(left < READ_SIZE ? left : READ_SIZE),
		messages->mr->lkey,
	};

	if (!offset)
		floor_monitor_probe(receiver->monitor);
	floor_side_add_read(&receiver->side, local, offer->address + offset,
			    offer->key);
	receiver->reads++;
	receiver->offset += local.length;
	if (local.length == left) {
		receiver->offset = 0;
		receiver->reading++;
	}
}

bool floor_receiver_poll(struct floor_receiver *receiver)
{
	bool busy;

	if (floor_is_copied(&receiver->messages))
		return floor_side_poll(&receiver->side, take_copies, receiver);
	busy = floor_side_poll(&receiver->side, take_offers, receiver);
	add_done(receiver);
	while (receiver->reading != receiver->offered &&
	       receiver->reads - receiver->side.mark < FLOOR_READS)
		add_read(receiver);
	floor_side_post(&receiver->side, receiver->reads);
	return busy;
}
