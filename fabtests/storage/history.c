/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/history.h"

#include <stdlib.h>

#include "common/program.h"

void history_add(struct history *history, uint64_t time)
{
	if (history->count == history->capacity) {
		history->capacity = 2 * history->capacity + 16;
		history->times = reallocarray(history->times, history->capacity,
					      sizeof(*history->times));
		if (!history->times)
			ft_fail("out of memory");
	}
	history->times[history->count++] = time;
}

void history_clear(struct history *history)
{
	free(history->times);
	*history = (struct history){ 0 };
}

uint64_t history_latest(const struct history *history)
{
	return history->count ? history->times[history->count - 1] : 0;
}

static struct span round_at(const struct history *history, size_t index)
{
	return (struct span){ history->times[index - 1],
			      history->times[index] };
}

static uint64_t overlap(struct span a, struct span b)
{
	uint64_t start = a.start > b.start ? a.start : b.start;
	uint64_t end = a.end < b.end ? a.end : b.end;

	return end > start ? end - start : 0;
}

double history_rate(const struct history *history, struct span span)
{
	double rounds = 0;

	for (size_t i = 1; i < history->count; i++) {
		struct span round = round_at(history, i);

		if (overlap(round, span))
			rounds += (double)overlap(round, span) /
				  (double)(round.end - round.start);
	}
	return rounds * FT_NS_PER_S / (double)(span.end - span.start);
}

uint64_t history_longest_gap(const struct history *history, struct span span)
{
	uint64_t longest = 0;

	for (size_t i = 1; i < history->count; i++) {
		struct span round = round_at(history, i);

		if (overlap(round, span) && round.end - round.start > longest)
			longest = round.end - round.start;
	}
	return longest;
}
