/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The command line, and what it makes of each case. */
#ifndef FT_BENCH_OPTIONS_H
#define FT_BENCH_OPTIONS_H

#include "bench/plan.h"
#include "bench/report.h"

struct options {
	struct wishes wishes;
	bool one_thread;
	const char *host; /* NULL in a server */
	char port[8];
	unsigned int timeout;
	enum format format;
	const struct bench_case *cases[CASE_COUNT];
	size_t case_count;
	struct plan plan;
	/* Each is UNSET, or overrides the cases. */
	size_t peers, posted;
};

void options_parse(struct options *options, int argc, char **argv);

struct shape options_shape(const struct options *options,
			   const struct bench_case *bench_case, size_t size);

/* Returns all that server and client must agree on, for the caller to free. */
char *options_describe(const struct options *options);

#endif
