/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The cases of the suite: what each is given, and what it finds. */
#ifndef FT_BENCH_CASES_H
#define FT_BENCH_CASES_H

#include "bench/rig.h"

#define UNSET SIZE_MAX

struct shape {
	const char *name;
	size_t size;
	size_t window;	   /* messages under way at once, on each link */
	size_t iterations; /* messages in a sample, likewise */
	size_t peers;
	size_t posted;
	size_t warm_up; /* messages, or UNSET for two samples */
	bool verify;
	bool tails;
};

#define SHAPE(name_, size_, window_, iterations_)              \
	.name = (name_), .size = (size_), .window = (window_), \
	.iterations = (iterations_)

/* The default cases, which rdmastor-floor has too. */
#define SINGLE_SHAPE SHAPE("single", 64, 1, 256)
#define STREAM_SHAPE SHAPE("stream", 64, 64, 1024)
#define REVERSE_SHAPE SHAPE("reverse", 64, 1024, 1024)
#define MEDIUM_SHAPE SHAPE("medium", 64 * FT_KIB, 16, 32)
#define LARGE_SHAPE SHAPE("large", FT_MIB, 4, 4)

/* Costs are those of one message. */
struct result {
	const char *unsupported; /* the reason, and then there is no more */
	bool timed;
	double ns, user;	   /* medians of the samples */
	double p50, p90, p99, max; /* of single windows, if tails were asked */
	double bytes_per_peer;	   /* if not timed */
};

typedef struct result case_function(struct rig *rig, const struct shape *shape);

struct bench_case {
	struct shape shape;
	const char *summary;
	case_function *function;
	uint64_t caps; /* beyond messages */
	bool own_rig;  /* it leaves behind what would burden another case */
};

/* They run in this order, and the first few by default. */
#define CASE_COUNT 17
#define DEFAULT_CASE_COUNT 5
extern const struct bench_case bench_cases[CASE_COUNT];
extern const struct bench_case custom_case;

/* messages.c */
case_function case_stream, case_reverse, case_pingpong, case_duplex, case_depth;
/* remote.c */
case_function case_write, case_read, case_atomic, case_fetch, case_register;
/* peers.c */
case_function case_fanin, case_connect, case_memory, case_idle;

#endif
