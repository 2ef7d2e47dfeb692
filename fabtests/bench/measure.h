/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Repeats a window of work, and reduces the readings to a result. */
#ifndef FT_BENCH_MEASURE_H
#define FT_BENCH_MEASURE_H

#include "bench/run.h"
#include "common/meter.h"

#define SAMPLES 9
/* The first samples pay for connecting, page faults and growing pools. */
#define WARM_UP_SAMPLES 2

typedef void window_function(struct run *run);

/* Each call of @window moves a window of messages in each of @streams. */
struct result measure(struct run *run, window_function *window, size_t streams);

/* For readings of one window each, which moved so many @messages. */
struct result summarise(const struct ft_reading *readings, size_t count,
			size_t messages);

#endif
