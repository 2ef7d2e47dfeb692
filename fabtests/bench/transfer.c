/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/transfer.h"

#include <stdlib.h>

#include <rdma/fi_tagged.h>

#include "common/payload.h"
#include "common/program.h"

/* The first samples pay for connecting, page faults and growing pools. */
#define WARM_UP_SAMPLES 2
#define SAMPLES 9

struct run {
	struct ft_pair *pair;
	const struct bench_case *shape;
	bool verify;
	char *send_buffers;
	char *receive_buffers;
	struct fi_context2 *send_contexts;
	struct fi_context2 *receive_contexts;
	size_t pending;	     /* completions still to come */
	uint64_t first_seed; /* of the window under way */
};

static void progress(struct run *run)
{
	run->pending -= ft_pair_poll(run->pair);
}

static void post_receive(struct run *run, size_t slot)
{
	size_t size = run->shape->size;

	if (!ft_posted("fi_trecv", fi_trecv(run->pair->receiver.ep,
					    run->receive_buffers + slot * size,
					    size, NULL, FI_ADDR_UNSPEC, slot, 0,
					    &run->receive_contexts[slot])))
		ft_fail("the provider cannot hold %zu receives; lower -W",
			run->shape->window);
	run->pending++;
}

static void post_send(struct run *run, size_t slot)
{
	size_t size = run->shape->size;
	char *buffer = run->send_buffers + slot * size;

	if (run->verify)
		ft_payload_fill(buffer, size, run->first_seed + slot);
	while (!ft_posted("fi_tsend",
			  fi_tsend(run->pair->sender.ep, buffer, size, NULL,
				   run->pair->to_receiver, slot,
				   &run->send_contexts[slot])))
		progress(run);
	run->pending++;
}

static void verify_window(const struct run *run)
{
	size_t size = run->shape->size;

	for (size_t slot = 0; slot < run->shape->window; slot++) {
		size_t wrong =
			ft_payload_mismatch(run->receive_buffers + slot * size,
					    size, run->first_seed + slot);

		if (wrong != size)
			ft_fail("%s: byte %zu of %zu is wrong",
				run->shape->name, wrong, size);
	}
}

static void transfer_window(struct run *run)
{
	size_t window = run->shape->window;

	for (size_t i = 0; i < window; i++)
		post_receive(run, run->shape->reverse ? window - 1 - i : i);
	for (size_t i = 0; i < window; i++)
		post_send(run, i);
	while (run->pending)
		progress(run);
	if (run->verify)
		verify_window(run);
	run->first_seed += window;
}

/*
 * A sample is a mean over many messages. The median of single ones would hide
 * the work that a provider does only now and then, such as returning credits.
 */
static double take_sample(struct run *run)
{
	uint64_t start = ft_now_ns();
	size_t messages = 0;

	do {
		transfer_window(run);
		messages += run->shape->window;
	} while (messages < run->shape->iterations);
	return (double)(ft_now_ns() - start) / (double)messages;
}

double bench_measure(struct ft_pair *pair, const struct bench_case *shape,
		     bool verify)
{
	size_t window = shape->window;
	struct run run = {
		.pair = pair,
		.shape = shape,
		.verify = verify,
		.send_buffers = ft_alloc(window, shape->size),
		.receive_buffers = ft_alloc(window, shape->size),
		.send_contexts = ft_alloc(window, sizeof(struct fi_context2)),
		.receive_contexts = ft_alloc(window,
					     sizeof(struct fi_context2)),
	};
	double samples[WARM_UP_SAMPLES + SAMPLES];

	/* Untouched memory is all one page of zeros, which flatters a cache. */
	ft_payload_fill(run.send_buffers, window * shape->size, 0);
	for (size_t i = 0; i < FT_ARRAY_SIZE(samples); i++)
		samples[i] = take_sample(&run);

	free(run.send_buffers);
	free(run.receive_buffers);
	free(run.send_contexts);
	free(run.receive_contexts);
	return ft_median(samples + WARM_UP_SAMPLES, SAMPLES);
}
