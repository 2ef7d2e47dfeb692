/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One run: making the processes, and adding up what became of them. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

const struct storm_setup storm_defaults = {
	.variant = STORM_ALL,
	.nodes = 64,
	.per_node = 16,
	.seed = 1,
	.post_usec = 2,
	/* 19.4 microseconds of OpenSM's CPU time each, by sa-costs. */
	.rate = 51500,
};

struct storm storm;

void insist(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "path-storm: %s\n", what);
	exit(1);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	insist(memory, "out of memory");
	return memory;
}

void count_lookup(bool has_path)
{
	storm.result.lookups++;
	storm.result.failed += !has_path;
	storm.result.time = rs_now() - storm.began;
}

static void start_processes(void)
{
	const struct storm_setup *setup = &storm.setup;
	bool shares = setup->variant == STORM_ALL ||
		      setup->variant == STORM_SHARING;

	for (size_t i = 0; i < setup->sample; i++) {
		struct process *first = &storm.processes[i * setup->per_node];
		size_t node = i * setup->nodes / setup->sample;

		for (size_t j = 0; j < setup->per_node; j++)
			process_start(first + j, node * setup->per_node + j,
				      shares && j ? first : NULL);
	}
}

static void scale_up(uint64_t *count)
{
	*count = *count * storm.setup.nodes / storm.setup.sample;
}

struct storm_result storm_run(const struct storm_setup *setup)
{
	size_t others = setup->nodes * setup->per_node - 1, count;

	clock_reset(setup->seed);
	storm = (struct storm){ .setup = *setup, .began = rs_now() };
	if (!setup->sample || setup->sample > setup->nodes)
		storm.setup.sample = setup->nodes;
	if (!setup->peers || setup->peers > others)
		storm.setup.peers = others;
	count = storm.setup.sample * setup->per_node;
	storm.processes = allocate(count * sizeof(*storm.processes));
	subnet_reset();
	start_processes();

	clock_run();

	insist(storm.result.lookups == count * storm.setup.peers,
	       "a lookup was forgotten");
	for (size_t i = 0; i < count; i++)
		process_destroy(&storm.processes[i]);
	for (size_t i = 0; i < count; i++)
		rs_path_cache_close(&storm.processes[i].cache);
	free(storm.processes);
	scale_up(&storm.result.lookups);
	scale_up(&storm.result.failed);
	scale_up(&storm.result.queries);
	scale_up(&storm.result.tables);
	scale_up(&storm.result.drops);
	return storm.result;
}

uint64_t storm_plain_time(const struct storm_setup *setup,
			  const struct storm_result *result)
{
	return (uint64_t)((double)result->lookups * (double)SECOND /
			  (double)setup->rate);
}
