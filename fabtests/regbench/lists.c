/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Measures the FMR pool: a client maps a page list, its peer reads all of it
 * with one fi_readmsg(), and the client releases it. A few lists recur, as
 * those of a storage client's cache do.
 *
 * The automatic choice tries a dear way once in thousands of mappings, and a
 * read can cost a hundred times what a mapping does. So a sample times every
 * mapping but reads only the first few of each way, and weighs their median by
 * how often the way was taken.
 */
#include "regbench/regbench.h"

#define LISTS 4
#define WAYS (FI_RDMASTOR_WAY_CHUNKS + 1)
#define FORCED_SAMPLES 5
/* Fewer, since each may be tens of thousands of mappings long. */
#define AUTO_SAMPLES 3
#define FORCED_WARM_UP_CALLS (2 * LISTS)
/* Enough to try each way, and to make an alias of each list. */
#define AUTO_WARM_UP_CALLS (16 * LISTS)
#define SAMPLE_NS (FT_NS_PER_S / 100)
/* One read stands for many, so an interrupted one must be outvoted. */
#define MIN_READS 3
#define MAX_READS 31
/* In case a way that was tried once is never tried again. */
#define MAX_SAMPLE_CALLS 200000

struct sample {
	size_t calls;
	uint64_t client_ns;
	unsigned int ways; /* a bit for each that was taken */
	struct tally {
		size_t taken, reads;
		double read_ns[MAX_READS];
	} by_way[WAYS];
};

static const char *const way_names[WAYS] = {
	[FI_RDMASTOR_WAY_AUTO] = "auto",
	[FI_RDMASTOR_WAY_MERGE] = "merge",
	[FI_RDMASTOR_WAY_ALIAS] = "alias",
	[FI_RDMASTOR_WAY_BOUNCE] = "bounce",
	[FI_RDMASTOR_WAY_CHUNKS] = "chunks",
};

/* The client's lists lie end to end. Each page's index is its payload's seed.
 */
static struct iovec *pieces;
static size_t list_length, next_list;

static struct {
	struct ft_endpoint endpoint;
	fi_addr_t client;
	struct iovec buffer;
	struct fid_mr *mr;
} reader;

/* Says whether there was a completion. */
static bool poll_both(void)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	size_t count = ft_poll(&endpoint, entries);

	count += ft_poll(&reader.endpoint, entries);
	/* A software device does its work in kernel threads. */
	if (!count)
		sched_yield();
	return count;
}

/* Returns the time of the read alone. */
static uint64_t read_and_verify(const struct fi_rdmastor_mapping *mapping)
{
	char *copy = memset(reader.buffer.iov_base, 0, reader.buffer.iov_len);
	void *desc = fi_mr_desc(reader.mr);
	struct fi_context2 context;
	const struct fi_msg_rma msg = {
		.msg_iov = &reader.buffer,
		.desc = &desc,
		.iov_count = 1,
		.addr = reader.client,
		.rma_iov = mapping->chunks,
		.rma_iov_count = mapping->chunk_count,
		.context = &context,
	};
	uint64_t spent, start = ft_now_ns();

	while (!FT_POSTED(fi_readmsg(reader.endpoint.ep, &msg, FI_COMPLETION)))
		poll_both();
	while (!poll_both())
		;
	spent = ft_now_ns() - start;
	for (size_t i = 0; i < list_length; i++)
		ft_verify(copy + i * PAGE, PAGE, next_list * list_length + i,
			  "%s, page %zu of %zu", test->name, i, list_length);
	return spent;
}

static void map_next_list(enum fi_rdmastor_way way, struct sample *sample)
{
	const struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = pieces + next_list * list_length,
		.piece_count = list_length,
		.access = FI_REMOTE_READ,
		.max_chunks = list_length,
		.way = way,
	};
	struct fi_rdmastor_mapping *mapping;
	uint64_t start = ft_now_ns();
	struct tally *tally;

	FT_CHECK(pools->map(endpoint.domain, &attr, &mapping));
	if (mapping->way >= WAYS || (way && mapping->way != way))
		ft_fail("%s: asked for way %u, and got way %u", test->name, way,
			(unsigned int)mapping->way);
	sample->ways |= 1U << mapping->way;
	tally = &sample->by_way[mapping->way];
	tally->taken++;
	/* Short reads vary the most, and cost the least to repeat. */
	if (tally->reads < MIN_READS + (MAX_READS - MIN_READS) / list_length) {
		sample->client_ns += ft_now_ns() - start;
		tally->read_ns[tally->reads++] =
			(double)read_and_verify(mapping);
		start = ft_now_ns();
	}
	FT_CHECK(pools->release(mapping));
	sample->client_ns += ft_now_ns() - start;
	sample->calls++;
	next_list = (next_list + 1) % LISTS;
}

/* A sample that left out the trial of a dear way would flatter the choice. */
static bool is_complete(const struct sample *sample, unsigned int ways_tried)
{
	return sample->calls >= MAX_SAMPLE_CALLS ||
	       (sample->calls >= LISTS && sample->client_ns >= SAMPLE_NS &&
		!(ways_tried & ~sample->ways));
}

static void check_counters(struct fi_rdmastor_counters before,
			   const size_t taken[WAYS])
{
	struct fi_rdmastor_counters now = read_counters();

	expect_count("merges", now.maps_merged - before.maps_merged,
		     taken[FI_RDMASTOR_WAY_MERGE]);
	expect_count("aliases", now.maps_aliased - before.maps_aliased,
		     taken[FI_RDMASTOR_WAY_ALIAS]);
	expect_count("bounces", now.maps_bounced - before.maps_bounced,
		     taken[FI_RDMASTOR_WAY_BOUNCE]);
	expect_count("chunk lists", now.maps_chunked - before.maps_chunked,
		     taken[FI_RDMASTOR_WAY_CHUNKS]);
	expect_count("open mappings", now.mappings_open, 0);
}

void print_list_heading(void)
{
	printf("%-10s %5s %-6s %10s %10s", "# case", "pages", "way",
	       "client ns", "whole ns");
	for (size_t way = FI_RDMASTOR_WAY_MERGE; way < WAYS; way++)
		printf(" %7s", way_names[way]);
	putchar('\n');
}

static void measure_way(enum fi_rdmastor_way way, size_t calls)
{
	size_t samples = way ? FORCED_SAMPLES : AUTO_SAMPLES,
	       taken[WAYS] = { 0 };
	double client[FORCED_SAMPLES], whole[FORCED_SAMPLES];
	struct fi_rdmastor_counters before;
	struct sample warm_up = { 0 };

	while (warm_up.calls <
	       (way ? FORCED_WARM_UP_CALLS : AUTO_WARM_UP_CALLS))
		map_next_list(way, &warm_up);
	before = read_counters();
	for (size_t i = 0; i < samples; i++) {
		struct sample sample = { 0 };

		do
			map_next_list(way, &sample);
		while (calls ? sample.calls < calls :
			       !is_complete(&sample, warm_up.ways));
		whole[i] = client[i] = (double)sample.client_ns /
				       (double)sample.calls;
		for (size_t each = 0; each < WAYS; each++) {
			struct tally *tally = &sample.by_way[each];

			taken[each] += tally->taken;
			if (tally->reads)
				whole[i] += ft_median(tally->read_ns,
						      tally->reads) *
					    (double)tally->taken /
					    (double)sample.calls;
		}
	}
	check_counters(before, taken);

	printf("%-10s %5zu %-6s %10.0f %10.0f", test->name, list_length,
	       way_names[way], ft_median(client, samples),
	       ft_median(whole, samples));
	for (size_t each = FI_RDMASTOR_WAY_MERGE; each < WAYS; each++)
		printf(" %7zu", taken[each]);
	putchar('\n');
}

static bool applies(enum fi_rdmastor_way way)
{
	if (way == FI_RDMASTOR_WAY_MERGE)
		return !test->scattered || list_length == 1;
	return way != FI_RDMASTOR_WAY_ALIAS || test->pooled;
}

void measure_lists(size_t length, size_t calls)
{
	size_t step = test->scattered ? 2 : 1, size = length * PAGE;
	size_t page_count = LISTS * length * step;
	void **pages = ft_alloc(page_count, sizeof(*pages));
	char *own_pages = test->pooled ? NULL : map_pages(page_count * PAGE);

	reader.buffer = (struct iovec){ map_pages(size), size };
	reader.endpoint = ft_open_rdm(FI_RMA, FI_THREAD_DOMAIN);
	reader.mr = ft_mr_reg(&reader.endpoint, reader.buffer.iov_base, size,
			      FI_READ);
	open_domain();
	ft_expect(pools, "%s: only rdmastor has an FMR pool", test->name);
	reader.client = ft_av_insert_local(&reader.endpoint, &endpoint);
	ft_av_insert_local(&endpoint, &reader.endpoint);

	if (!own_pages)
		FT_CHECK(
			pools->alloc_pages(endpoint.domain, pages, page_count));
	list_length = length;
	pieces = ft_alloc(LISTS * length, sizeof(*pieces));
	for (size_t i = 0; i < LISTS * length; i++) {
		void *page = own_pages ? own_pages + i * step * PAGE :
					 pages[i * step];

		ft_fill(page, PAGE, i);
		pieces[i] = (struct iovec){ page, PAGE };
	}

	/* With a new domain, and going first, the choice learns on its own. */
	for (enum fi_rdmastor_way way = FI_RDMASTOR_WAY_AUTO; way < WAYS; way++)
		if (applies(way))
			measure_way(way, calls);

	if (own_pages)
		unmap_pages(own_pages, page_count * PAGE);
	else
		FT_CHECK(pools->free_pages(endpoint.domain, pages, page_count));
	FT_CLOSE(reader.mr);
	ft_close(&reader.endpoint);
	ft_close(&endpoint);
	unmap_pages(reader.buffer.iov_base, size);
	free(pieces);
	free(pages);
}
