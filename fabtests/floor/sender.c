/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies small messages into frames, and offers large ones. */
#include <string.h>

#include "floor/protocol.h"

void floor_sender_restart(struct floor_sender *sender,
			  struct floor_messages messages)
{
	sender->messages = messages;
	sender->posted = sender->framed = sender->completed = 0;
	sender->side.mark = 0;
	floor_keys_restart(&sender->keys);
}

/* Fills a frame with the messages that wait, and splits the last to fit. */
static size_t copy_messages(struct floor_sender *sender, char *frame)
{
	struct floor_header header = { 0 };
	size_t used = 0;

	while (sender->framed != sender->posted &&
	       used + sizeof(header) < FLOOR_FRAME_SIZE) {
		char *message = floor_message(&sender->messages,
					      sender->framed);
		size_t room = FLOOR_FRAME_SIZE - used - sizeof(header);
		size_t left = sender->messages.size - sender->offset;

		header.size = (uint32_t)(left < room ? left : room);
		memcpy(frame + used, &header, sizeof(header));
		used += sizeof(header);
		memcpy(frame + used, message + sender->offset, header.size);
		used += header.size;
		sender->offset += header.size;
		if (header.size == left) {
			sender->offset = 0;
			sender->framed++;
		}
	}
	return used;
}

static void send_copies(struct floor_sender *sender)
{
	struct floor_side *side = &sender->side;
	char *frame;

	while (sender->framed != sender->posted &&
	       (frame = floor_side_next_frame(side)))
		floor_side_add_frame(side, copy_messages(sender, frame));
	floor_side_post(side, sender->framed);
}

static void bind_windows(struct floor_sender *sender)
{
	const struct floor_messages *messages = &sender->messages;
	struct floor_keys *keys = &sender->keys;

	while (keys->binding != sender->posted && floor_keys_available(keys)) {
		floor_monitor_probe(sender->monitor);
		floor_keys_bind_next(keys, messages->mr,
				     floor_message(messages, keys->binding),
				     messages->size);
	}
}

/* A key works only from its bind's completion on. */
static void send_offers(struct floor_sender *sender)
{
	struct floor_side *side = &sender->side;
	char *frame = floor_side_next_frame(side);
	size_t used = 0;

	if (!frame || sender->framed == sender->keys.bound)
		return;
	for (; sender->framed != sender->keys.bound; sender->framed++) {
		struct floor_header offer = {
			(uint32_t)sender->messages.size,
			floor_key(&sender->keys, sender->framed),
			(uintptr_t)floor_message(&sender->messages,
						 sender->framed),
		};

		memcpy(frame + used, &offer, sizeof(offer));
		used += sizeof(offer);
	}
	floor_side_add_frame(side, used);
	floor_side_post(side, sender->framed);
}

static bool advance_offers(struct floor_sender *sender)
{
	bool busy = floor_keys_poll(&sender->keys);

	bind_windows(sender);
	send_offers(sender);
	return busy;
}

void floor_send(struct floor_sender *sender)
{
	sender->posted++;
	if (floor_is_copied(&sender->messages)) {
		send_copies(sender);
	} else {
		bind_windows(sender);
		advance_offers(sender);
	}
}

/* The receiver's only frame says how many messages it has read. */
static void take_done(void *context, const char *frame, size_t size)
{
	struct floor_sender *sender = context;
	uint32_t read;

	memcpy(&read, frame, sizeof(read));
	while (sender->keys.revoking != read)
		floor_keys_revoke_next(&sender->keys, sender->messages.mr);
}

bool floor_sender_poll(struct floor_sender *sender)
{
	bool busy = floor_side_poll(&sender->side, take_done, sender);

	if (floor_is_copied(&sender->messages)) {
		send_copies(sender);
		sender->completed = sender->side.mark;
	} else {
		busy |= advance_offers(sender);
		sender->completed = sender->keys.revoked;
	}
	return busy;
}
