/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The command line, and what it makes of each case. */
#ifndef FT_BENCH_OPTIONS_H
#define FT_BENCH_OPTIONS_H

#include "bench/report.h"

#define MAX_SIZES 256

struct options {
	struct wishes wishes;
	bool one_thread;
	const char *host; /* NULL in a server */
	char port[8];
	unsigned int timeout;
	enum format format;
	const struct bench_case *cases[CASE_COUNT];
	size_t case_count;
	size_t sizes[MAX_SIZES];
	size_t size_count; /* at least one, which may be UNSET */
	/* Each is UNSET, or overrides the cases. */
	size_t window, iterations, warm_up, peers, posted;
};

void options_parse(struct options *options, int argc, char **argv);

struct shape options_shape(const struct options *options,
			   const struct bench_case *bench_case, size_t size);

/* Returns all that server and client must agree on, for the caller to free. */
char *options_describe(const struct options *options);

#endif
