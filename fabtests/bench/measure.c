/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/measure.h"

#include <stdlib.h>

#include "common/program.h"

#define MAX_TAIL_WINDOWS ((size_t)1 << 20)

/* By the nearest rank, so it is a value that was seen. */
static double percentile(const double *sorted, size_t count, size_t percent)
{
	return sorted[(count * percent + 99) / 100 - 1];
}

struct result summarise(const struct ft_reading *readings, size_t count,
			size_t messages)
{
	double *values = ft_alloc(count, sizeof(*values));
	struct result result = { .timed = true };

	for (size_t i = 0; i < count; i++)
		values[i] = (double)readings[i].user / (double)messages;
	result.user = ft_median(values, count);
	for (size_t i = 0; i < count; i++)
		values[i] = (double)readings[i].ns / (double)messages;
	result.ns = ft_median(values, count);
	result.p50 = percentile(values, count, 50);
	result.p90 = percentile(values, count, 90);
	result.p99 = percentile(values, count, 99);
	result.max = values[count - 1];
	free(values);
	return result;
}

static struct result take_samples(struct run *run, window_function *window,
				  size_t count, size_t windows, size_t streams)
{
	struct ft_reading *readings = ft_alloc(count, sizeof(*readings));
	struct result result;

	for (size_t i = 0; i < count; i++) {
		struct ft_reading start = ft_meter_read();

		for (size_t left = windows; left; left--)
			window(run);
		readings[i] = ft_meter_since(start);
	}
	result = summarise(readings, count,
			   windows * run->shape.window * streams);
	free(readings);
	return result;
}

static size_t windows_for(const struct run *run, size_t messages)
{
	return (messages + run->shape.window - 1) / run->shape.window;
}

/*
 * A sample is a mean over many messages. The median of single ones would hide
 * the work that a provider does only now and then, such as returning credits.
 *
 * The tails take a second pass, which keeps the cost of reading the clock after
 * every window out of the median.
 */
struct result measure(struct run *run, window_function *window, size_t streams)
{
	size_t windows = windows_for(run, run->shape.iterations);
	size_t warm_up = run->shape.warm_up == UNSET ?
				 WARM_UP_SAMPLES * windows :
				 windows_for(run, run->shape.warm_up);
	size_t singles = SAMPLES * windows;
	struct result means, result;

	while (warm_up--)
		window(run);
	means = take_samples(run, window, SAMPLES, windows, streams);
	if (!run->shape.tails || windows == 1)
		return means;

	if (singles > MAX_TAIL_WINDOWS)
		singles = MAX_TAIL_WINDOWS;
	result = take_samples(run, window, singles, 1, streams);
	result.ns = means.ns;
	result.user = means.user;
	return result;
}
