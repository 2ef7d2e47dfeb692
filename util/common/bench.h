/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Measures sequential reads or writes, which go round a range of a volume. */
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
};

struct bench_result {
	bool writes;
	struct pace pace;
	uint64_t requests, bytes;
	/* All in seconds. The processor time is this process's. */
	double elapsed, processor, median, p99;
};

/* Writes cover the whole range at least once, and end with a sync. */
int bench_run(const struct bench *bench, bool writes,
	      struct bench_result *result);

#endif
