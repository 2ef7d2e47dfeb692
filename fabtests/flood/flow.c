/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "flood/flow.h"

#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "common/payload.h"
#include "common/program.h"

/* A tag is the flow's id above the message's number. */
#define NUMBER_BITS 32
#define NUMBER_MASK ((UINT64_C(1) << NUMBER_BITS) - 1)

/* This message has the largest size, which chance alone would miss. */
#define LARGEST_NUMBER 1

struct slot {
	struct fi_context2 context; /* first: a completion points here */
	struct fi_cq_tagged_entry completion;
	atomic_bool done;
	char *buffer;
};

/* Message n uses slot n modulo the window. */
struct direction {
	struct slot *slots;
	uint64_t seed;
	size_t total;
	size_t posted;
	size_t retired;
};

struct flow {
	struct flow_config config;
	struct ft_endpoint *endpoint;
	fi_addr_t peer;
	unsigned int side;
	unsigned int id;
	struct direction out;
	struct direction in;
};

struct message {
	uint64_t seed;
	uint64_t tag;
	size_t size;
	struct slot *slot;
};

/* Mostly small, so that credits run out, and often next to a threshold. */
static size_t pick_size(uint64_t seed, size_t max_size)
{
	uint64_t kind = ft_scramble(seed) % 16, pick = ft_scramble(~seed) >> 1;
	size_t size;

	if (kind < 9)
		size = pick % 300;
	else if (kind < 12)
		size = pick % (5 * FT_KIB);
	else if (kind < 14)
		size = ft_thresholds[pick / 3 % ft_threshold_count] + pick % 3 -
		       1;
	else if (kind < 15)
		size = pick % (64 * FT_KIB);
	else
		size = pick;
	return size % (max_size + 1);
}

static struct message describe(const struct flow *flow,
			       const struct direction *direction, size_t number)
{
	uint64_t seed = direction->seed + number;
	size_t max_size = flow->config.max_size;

	return (struct message){
		.seed = seed,
		.tag = (uint64_t)flow->id << NUMBER_BITS | number,
		.size = number == LARGEST_NUMBER ? max_size :
						   pick_size(seed, max_size),
		.slot = &direction->slots[number % flow->config.window],
	};
}

static void init_direction(const struct flow *flow, struct direction *direction,
			   unsigned int sending_side)
{
	const struct flow_config *config = &flow->config;

	direction->seed = ft_scramble(ft_scramble(config->seed) +
				      2 * (uint64_t)flow->id + sending_side);
	direction->slots = ft_alloc(config->window, sizeof(struct slot));
	for (size_t i = 0; i < config->window; i++)
		direction->slots[i].buffer =
			ft_alloc(1, config->max_size + FT_GUARD_SIZE);
}

struct flow *flow_create(const struct flow_config *config,
			 struct ft_endpoint *endpoint, fi_addr_t peer,
			 unsigned int side, unsigned int id)
{
	struct flow *flow = ft_alloc(1, sizeof(*flow));

	flow->config = *config;
	flow->endpoint = endpoint;
	flow->peer = peer;
	flow->side = side;
	flow->id = id;
	init_direction(flow, &flow->out, side);
	init_direction(flow, &flow->in, !side);
	return flow;
}

void flow_destroy(struct flow *flow)
{
	for (size_t i = 0; i < flow->config.window; i++) {
		free(flow->out.slots[i].buffer);
		free(flow->in.slots[i].buffer);
	}
	free(flow->out.slots);
	free(flow->in.slots);
	free(flow);
}

bool flow_poll(struct ft_endpoint *endpoint)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	size_t count = ft_endpoint_poll(endpoint, entries);

	for (size_t i = 0; i < count; i++) {
		struct slot *slot = entries[i].op_context;

		if (!slot || atomic_load(&slot->done))
			ft_fail("a completion came for no operation");
		slot->completion = entries[i];
		atomic_store(&slot->done, true);
	}
	return count > 0;
}

static bool should_inject(const struct flow *flow,
			  const struct message *message)
{
	if (flow->config.inject == INJECT_NONE ||
	    message->size > flow->endpoint->info->tx_attr->inject_size)
		return false;
	return flow->config.inject == INJECT_ALL ||
	       ft_scramble(message->seed) >> 63;
}

static bool post_inject(struct flow *flow, const struct message *message)
{
	struct fid_ep *ep = flow->endpoint->ep;
	struct slot *slot = message->slot;
	ssize_t result;

	if (flow->config.untagged)
		result = fi_inject(ep, slot->buffer, message->size, flow->peer);
	else
		result = fi_tinject(ep, slot->buffer, message->size, flow->peer,
				    message->tag);
	if (!ft_posted("inject", result))
		return false;
	atomic_store(&slot->done, true);
	return true;
}

static bool post_send(struct flow *flow, const struct message *message)
{
	struct fid_ep *ep = flow->endpoint->ep;
	struct slot *slot = message->slot;

	ft_payload_fill(slot->buffer, message->size, message->seed);
	if (should_inject(flow, message))
		return post_inject(flow, message);
	if (flow->config.untagged)
		return ft_posted("fi_send",
				 fi_send(ep, slot->buffer, message->size, NULL,
					 flow->peer, slot));
	return ft_posted("fi_tsend",
			 fi_tsend(ep, slot->buffer, message->size, NULL,
				  flow->peer, message->tag, slot));
}

/* The guard lies within the receive, so a length that is too long shows. */
static bool post_receive(struct flow *flow, const struct message *message)
{
	size_t capacity = message->size + FT_GUARD_SIZE;
	struct fid_ep *ep = flow->endpoint->ep;
	struct slot *slot = message->slot;

	ft_guard_set(slot->buffer + message->size);
	if (flow->config.untagged)
		return ft_posted("fi_recv",
				 fi_recv(ep, slot->buffer, capacity, NULL,
					 FI_ADDR_UNSPEC, slot));
	return ft_posted("fi_trecv",
			 fi_trecv(ep, slot->buffer, capacity, NULL,
				  FI_ADDR_UNSPEC, message->tag & ~NUMBER_MASK,
				  NUMBER_MASK, slot));
}

/* Spoils the buffer, in case the provider still means to read it. */
static void retire_send(struct flow *flow, const struct message *message)
{
	ft_payload_fill(message->slot->buffer, message->size, ~message->seed);
}

static void retire_receive(struct flow *flow, const struct message *message)
{
	const struct slot *slot = message->slot;
	size_t wrong;

	if (!flow->config.untagged && slot->completion.tag != message->tag)
		ft_fail("message %#" PRIx64 " came in place of %#" PRIx64,
			slot->completion.tag, message->tag);
	if (slot->completion.len != message->size)
		ft_fail("message %#" PRIx64 " has %zu bytes, not %zu",
			message->tag, slot->completion.len, message->size);
	wrong = ft_payload_mismatch(slot->buffer, message->size, message->seed);
	if (wrong != message->size)
		ft_fail("message %#" PRIx64 ": byte %zu of %zu is wrong",
			message->tag, wrong, message->size);
	if (!ft_guard_intact(slot->buffer + message->size))
		ft_fail("message %#" PRIx64 " overran its %zu bytes",
			message->tag, message->size);
}

static void post_all(struct flow *flow, struct direction *direction,
		     bool (*post)(struct flow *, const struct message *))
{
	while (direction->posted < direction->total &&
	       direction->posted - direction->retired < flow->config.window) {
		struct message message = describe(flow, direction,
						  direction->posted);

		if (!post(flow, &message))
			return;
		direction->posted++;
	}
}

static void retire_all(struct flow *flow, struct direction *direction,
		       void (*retire)(struct flow *, const struct message *))
{
	while (direction->retired < direction->posted) {
		struct message message = describe(flow, direction,
						  direction->retired);

		if (!atomic_exchange(&message.slot->done, false))
			return;
		retire(flow, &message);
		direction->retired++;
	}
}

void flow_start(struct flow *flow, size_t sends, size_t receives)
{
	flow->out.total += sends;
	flow->in.total += receives;
	post_all(flow, &flow->in, post_receive);
	post_all(flow, &flow->out, post_send);
}

/* Polls only when it must, so that a last inject is also the last call. */
static bool advance(struct flow *flow)
{
	size_t before = flow->out.retired + flow->in.retired;

	post_all(flow, &flow->in, post_receive);
	post_all(flow, &flow->out, post_send);
	retire_all(flow, &flow->out, retire_send);
	retire_all(flow, &flow->in, retire_receive);
	if (flow->out.retired + flow->in.retired != before)
		return true;
	if (!flow_poll(flow->endpoint))
		sched_yield();
	return false;
}

void flow_finish(struct flow *flow)
{
	const struct direction *out = &flow->out, *in = &flow->in;
	uint64_t last_progress = ft_now_ns();

	while (out->retired < out->total || in->retired < in->total) {
		if (advance(flow))
			last_progress = ft_now_ns();
		else if (ft_now_ns() - last_progress >
			 flow->config.timeout * FT_NS_PER_S)
			ft_fail("process %u, flow %u is stuck: %zu of %zu sends done (%zu posted), %zu of %zu receives done (%zu posted)",
				flow->side, flow->id, out->retired, out->total,
				out->posted, in->retired, in->total,
				in->posted);
	}
}
