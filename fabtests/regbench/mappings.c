/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The automatic choice tries a dear way once in thousands of mappings, and a
 * read can cost a hundred times what a mapping does. So a sample times every
 * mapping but reads only the first few of each way, and weighs their median by
 * how often the way was taken.
 */
#include "regbench/mappings.h"

#include <string.h>

#include "common/pair.h"
#include "common/program.h"
#include "regbench/buffer.h"

#define FORCED_SAMPLES 5
/* Fewer, since each may be tens of thousands of mappings long. */
#define AUTO_SAMPLES 3
#define FORCED_WARM_UP_CALLS (2 * LIST_COUNT)
/* Enough to try each way, and to make an alias of each list. */
#define AUTO_WARM_UP_CALLS (16 * LIST_COUNT)
#define SAMPLE_NS (FT_NS_PER_S / 100)
/* One read stands for many, so an interrupted one must be outvoted. */
#define MIN_READS 3
#define MAX_READS 31
/* In case a way that was tried once is never tried again. */
#define MAX_SAMPLE_CALLS 200000

struct run {
	/* The receiver is the client, and the sender reads from it. */
	struct ft_pair pair;
	struct pools pools;
	struct lists lists;
	size_t next_list;
	struct iovec landing;
	struct fid_mr *landing_region;
};

struct sample {
	size_t calls;
	uint64_t client_ns;
	unsigned int ways; /* a bit for each that was taken */
	struct tally {
		size_t taken;
		size_t reads;
		double read_ns[MAX_READS];
	} by_way[WAY_COUNT];
};

/* Returns the time of the read alone. */
static uint64_t read_and_verify(struct run *run,
				const struct fi_rdmastor_mapping *mapping)
{
	void *desc = fi_mr_desc(run->landing_region);
	struct fi_context2 context;
	const struct fi_msg_rma msg = {
		.msg_iov = &run->landing,
		.desc = &desc,
		.iov_count = 1,
		.addr = run->pair.to_receiver,
		.rma_iov = mapping->chunks,
		.rma_iov_count = mapping->chunk_count,
		.context = &context,
	};
	uint64_t start, spent;

	memset(run->landing.iov_base, 0, run->landing.iov_len);
	start = ft_now_ns();
	while (!ft_posted("fi_readmsg",
			  fi_readmsg(run->pair.sender.ep, &msg, FI_COMPLETION)))
		ft_pair_poll(&run->pair);
	while (!ft_pair_poll(&run->pair))
		;
	spent = ft_now_ns() - start;
	lists_verify(&run->lists, run->next_list, run->landing.iov_base);
	return spent;
}

/* Short reads vary the most, and cost the least to repeat. */
static size_t reads_wanted(const struct run *run)
{
	return MIN_READS + (MAX_READS - MIN_READS) / run->lists.length;
}

static void map_next_list(struct run *run, enum fi_rdmastor_way way,
			  struct sample *sample)
{
	const struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = lists_pieces(&run->lists, run->next_list),
		.piece_count = run->lists.length,
		.access = FI_REMOTE_READ,
		.max_chunks = run->lists.length,
		.way = way,
	};
	struct fi_rdmastor_mapping *mapping;
	uint64_t start = ft_now_ns();
	struct tally *tally;

	ft_check("map",
		 run->pools.ops->map(run->pools.domain, &attr, &mapping));
	if (mapping->way >= WAY_COUNT || (way && mapping->way != way))
		ft_fail("%s: asked for way %u, and got way %u",
			run->lists.layout->name, way,
			(unsigned int)mapping->way);
	sample->ways |= 1U << mapping->way;
	tally = &sample->by_way[mapping->way];
	tally->taken++;
	if (tally->reads < reads_wanted(run)) {
		sample->client_ns += ft_now_ns() - start;
		tally->read_ns[tally->reads++] =
			(double)read_and_verify(run, mapping);
		start = ft_now_ns();
	}
	ft_check("release", run->pools.ops->release(mapping));
	sample->client_ns += ft_now_ns() - start;
	sample->calls++;
	run->next_list = (run->next_list + 1) % LIST_COUNT;
}

/* A sample that left out the trial of a dear way would flatter the choice. */
static bool is_complete(const struct sample *sample, unsigned int ways_tried)
{
	return sample->calls >= MAX_SAMPLE_CALLS ||
	       (sample->calls >= LIST_COUNT && sample->client_ns >= SAMPLE_NS &&
		!(ways_tried & ~sample->ways));
}

static double mean_read_ns(struct sample *sample)
{
	double total = 0;

	for (size_t way = 0; way < WAY_COUNT; way++) {
		struct tally *tally = &sample->by_way[way];

		if (tally->reads)
			total += (double)tally->taken *
				 ft_median(tally->read_ns, tally->reads);
	}
	return total / (double)sample->calls;
}

static void check_counters(const struct run *run,
			   const struct fi_rdmastor_counters *before,
			   const size_t taken[WAY_COUNT])
{
	const struct fi_rdmastor_counters now = pools_counters(&run->pools);
	const char *name = run->lists.layout->name;

	pools_expect(name, "merges", now.maps_merged - before->maps_merged,
		     taken[FI_RDMASTOR_WAY_MERGE]);
	pools_expect(name, "aliases", now.maps_aliased - before->maps_aliased,
		     taken[FI_RDMASTOR_WAY_ALIAS]);
	pools_expect(name, "bounces", now.maps_bounced - before->maps_bounced,
		     taken[FI_RDMASTOR_WAY_BOUNCE]);
	pools_expect(name, "chunk lists",
		     now.maps_chunked - before->maps_chunked,
		     taken[FI_RDMASTOR_WAY_CHUNKS]);
	pools_expect(name, "open mappings", now.mappings_open, 0);
}

static void measure_way(struct run *run, enum fi_rdmastor_way way, size_t calls,
			struct mapping_result *result)
{
	size_t samples = way ? FORCED_SAMPLES : AUTO_SAMPLES;
	double client[FORCED_SAMPLES], whole[FORCED_SAMPLES];
	struct fi_rdmastor_counters before;
	struct sample warm_up = { 0 };

	while (warm_up.calls <
	       (way ? FORCED_WARM_UP_CALLS : AUTO_WARM_UP_CALLS))
		map_next_list(run, way, &warm_up);

	before = pools_counters(&run->pools);
	for (size_t i = 0; i < samples; i++) {
		struct sample sample = { 0 };

		do
			map_next_list(run, way, &sample);
		while (calls ? sample.calls < calls :
			       !is_complete(&sample, warm_up.ways));
		client[i] = (double)sample.client_ns / (double)sample.calls;
		whole[i] = client[i] + mean_read_ns(&sample);
		for (size_t each = 0; each < WAY_COUNT; each++)
			result->taken[each] += sample.by_way[each].taken;
	}
	check_counters(run, &before, result->taken);
	result->client = ft_median(client, samples);
	result->whole = ft_median(whole, samples);
}

void mappings_measure(const struct list_layout *layout, size_t length,
		      size_t calls, const struct ft_endpoint_options *options,
		      struct mapping_result results[WAY_COUNT])
{
	size_t size = length * buffer_page_size();
	struct run run = { .landing = { buffer_map(size), size } };

	/* With a new domain, and going first, the choice learns on its own. */
	ft_pair_open(&run.pair, options);
	run.pools = pools_open(run.pair.receiver.domain);
	if (!run.pools.ops)
		ft_fail("%s: only rdmastor has an FMR pool", layout->name);
	lists_open(&run.lists, &run.pools, layout, length);
	ft_check("fi_mr_reg",
		 fi_mr_reg(run.pair.sender.domain, run.landing.iov_base, size,
			   FI_READ, 0, 0, 0, &run.landing_region, NULL));

	for (enum fi_rdmastor_way way = FI_RDMASTOR_WAY_AUTO; way < WAY_COUNT;
	     way++) {
		results[way] = (struct mapping_result){ 0 };
		if (lists_allow(&run.lists, way))
			measure_way(&run, way, calls, &results[way]);
	}

	ft_check("closing a region", fi_close(&run.landing_region->fid));
	lists_close(&run.lists, &run.pools);
	ft_pair_close(&run.pair);
	buffer_unmap(run.landing.iov_base, size);
}
