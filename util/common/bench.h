/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Measures reads or writes within a range of a volume. */
#ifndef UTIL_BENCH_H
#define UTIL_BENCH_H

#include "common/pipeline.h"

struct bench {
	struct volume *volume;
	struct pace pace;
	uint64_t offset, length;
	/* It ends after this many requests, or if that is 0 after this long. */
	uint64_t count;
	unsigned int seconds;
	/* The range is written once beforehand, as it does not exist yet. */
	bool fills;
	/* It takes the blocks at random, and not in order. */
	bool is_random;
	/* Each write is durable when it completes. */
	bool is_stable;
	/* A request has scattered pages, and not one plain buffer. */
	bool has_pages;
};

struct bench_result {
	bool writes;
	struct pace pace;
	uint64_t requests, bytes;
	/* Written before the measurement. */
	uint64_t filled;
	/* All in seconds. The processor time is this process's. */
	double elapsed, processor, median, p99;
};

/*
 * The warm-up only reads. Writes in order begin at the range's start. All end
 * with a flush. If they fail, the reason says how far they came.
 */
int bench_run(const struct bench *bench, bool writes,
	      struct bench_result *result);

#endif
