/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Sweeps a workload over sizes, samples it and reports. rdmastor-floor shares
 * this with rdmastor-bench, so that the same options give the same work and the
 * figures of the two can be compared.
 */
#ifndef FT_BENCH_SWEEP_H
#define FT_BENCH_SWEEP_H

#include "common/harness.h"

#define UNSET SIZE_MAX
#define MAX_SIZES 256
#define SAMPLES 9
/* The first samples pay for connecting, page faults and growing pools. */
#define WARM_UP_SAMPLES 2

struct workload {
	const char *name, *summary;
	size_t size;
	size_t window;	   /* messages under way at once, on each connection */
	size_t iterations; /* messages in a sample, likewise */
	size_t peers, posted;
};

#define WORKLOAD(name_, size, window, iterations, remark)                    \
	.name = (name_), #size " bytes, " #window " at a time" remark, size, \
	window, iterations

/* The default cases. */
#define SINGLE WORKLOAD("single", 64, 1, 256, "")
#define STREAM WORKLOAD("stream", 64, 64, 1024, "")
#define REVERSE(remark) WORKLOAD("reverse", 64, 1024, 1024, remark)
#define MEDIUM WORKLOAD("medium", 65536, 16, 32, "")
#define LARGE WORKLOAD("large", 1048576, 4, 4, "")

struct result {
	const char *unsupported; /* the reason, and then there is no more */
	bool timed;
	struct ft_cost cost;   /* of one message */
	double bytes_per_peer; /* if not timed */
};

static inline struct result unsupported(const char *reason)
{
	return (struct result){ .unsupported = reason };
}

extern struct sweep {
	size_t sizes[MAX_SIZES];
	size_t size_count; /* at least one, which may be UNSET */
	/* Each is UNSET, or overrides the workloads. */
	size_t window, iterations, warm_up, peers, posted;
	bool verify, wide, json;
	bool tails; /* measure the percentiles of single windows */
	/* What is being measured, for the report. */
	const char *provider;
	bool connected, tagged;
} sweep;

/* clang-format off */
#define SWEEP_OPTIONS                                                          \
	{ "-S", "SIZE", "bytes in a message, with an optional k, m or g;\n"    \
	  "or a list with commas; or all", .parse = parse_sizes },             \
	{ "-W", "WINDOW", "messages under way at once",                        \
	  .number = { &sweep.window, 1, 1 << 20 } },                           \
	{ "-I", "COUNT", "messages in a sample, rounded up to whole windows",  \
	  .number = { &sweep.iterations, 1, 1 << 30 } },                       \
	{ "-w", "COUNT", "messages to warm up with (two samples)",             \
	  .number = { &sweep.warm_up, 0, 1 << 30 } },                          \
	{ "-v", NULL, "verify every byte, which adds to the cost",             \
	  .on = &sweep.verify },                                               \
	{ "--json", NULL, "print a JSON object for each result",               \
	  .on = &sweep.json }
/* clang-format on */

void parse_sizes(const char *text);

/* What the options make of a case's own workload, at one of their sizes. */
struct workload apply_options(struct workload work, size_t size);

/* Each call of @window moves a window of messages in each of @streams. */
struct result measure(const struct workload *work, void (*window)(void),
		      size_t streams);

void report_heading(const char *domain);
void report(const struct workload *work, const struct result *result);

#endif
