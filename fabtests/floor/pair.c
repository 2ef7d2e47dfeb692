/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "floor/pair.h"

#include <sched.h>
#include <stdlib.h>

#include "common/payload.h"
#include "common/program.h"

void floor_pair_open(struct floor_pair *pair, const char *address, bool verify)
{
	struct floor_side *sender = &pair->sender.side;
	struct floor_side *receiver = &pair->receiver.side;

	*pair = (struct floor_pair){ .verify = verify };
	floor_port_open(&pair->port, address);
	floor_side_open(sender, &pair->port);
	floor_side_open(receiver, &pair->port);
	floor_qp_connect(&pair->port, sender->qp, receiver->qp);
	floor_qp_connect(&pair->port, receiver->qp, sender->qp);
	floor_keys_open(&pair->sender.keys, &pair->port);
	pair->sender.monitor = floor_monitor_open();
	pair->receiver.monitor = pair->sender.monitor;
}

static struct floor_messages make_messages(struct floor_pair *pair, size_t size)
{
	/* A region cannot be empty. */
	size_t length = size ? pair->window * size : 1;
	char *memory = ft_alloc(1, length);
	struct ibv_mr *mr;

	/* Untouched memory is all one page of zeros, which flatters a cache. */
	ft_payload_fill(memory, length, UINT64_MAX);
	mr = ibv_reg_mr(pair->port.pd, memory, length,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	return (struct floor_messages){ floor_need("ibv_reg_mr", mr), size, 0 };
}

static void free_messages(struct floor_messages *messages)
{
	void *memory = messages->mr->addr;

	floor_check("ibv_dereg_mr", ibv_dereg_mr(messages->mr));
	free(memory);
}

void floor_pair_begin(struct floor_pair *pair, size_t size, size_t window)
{
	pair->window = (uint32_t)window;
	floor_sender_restart(&pair->sender, make_messages(pair, size));
	floor_receiver_restart(&pair->receiver, make_messages(pair, size));
}

static void progress(struct floor_pair *pair)
{
	bool busy = floor_receiver_poll(&pair->receiver);

	busy |= floor_sender_poll(&pair->sender);
	/* A software device does its work in kernel threads. */
	if (!busy)
		sched_yield();
}

void floor_pair_end(struct floor_pair *pair)
{
	while (!floor_side_is_idle(&pair->sender.side) ||
	       !floor_side_is_idle(&pair->receiver.side))
		progress(pair);
	free_messages(&pair->sender.messages);
	free_messages(&pair->receiver.messages);
}

static void verify(const struct floor_messages *messages, uint32_t end)
{
	for (uint32_t number = messages->first; number != end; number++) {
		size_t wrong =
			ft_payload_mismatch(floor_message(messages, number),
					    messages->size, number);

		if (wrong != messages->size)
			ft_fail("byte %zu of %zu is wrong", wrong,
				messages->size);
	}
}

void floor_pair_transfer(struct floor_pair *pair)
{
	struct floor_receiver *receiver = &pair->receiver;
	struct floor_sender *sender = &pair->sender;
	uint32_t end = sender->posted + pair->window;

	sender->messages.first = sender->posted;
	receiver->messages.first = sender->posted;
	while (sender->posted != end) {
		if (pair->verify)
			ft_payload_fill(floor_message(&sender->messages,
						      sender->posted),
					sender->messages.size, sender->posted);
		floor_send(sender);
	}
	while (sender->completed != end || receiver->completed != end)
		progress(pair);
	if (pair->verify)
		verify(&receiver->messages, end);
}
