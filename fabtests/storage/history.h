/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* When a client finished each of its rounds. */
#ifndef FT_STORAGE_HISTORY_H
#define FT_STORAGE_HISTORY_H

#include <stddef.h>
#include <stdint.h>

struct history {
	uint64_t *times;
	size_t count, capacity;
};

struct span {
	uint64_t start, end;
};

void history_add(struct history *history, uint64_t time);
void history_clear(struct history *history);

/* 0 if there is none. */
uint64_t history_latest(const struct history *history);

/*
 * Rounds a second. One that crosses an edge of @span counts by the part of its
 * time that is inside, so one must have ended before @span and one after it.
 */
double history_rate(const struct history *history, struct span span);

/* The longest time between two rounds' ends that overlaps @span. */
uint64_t history_longest_gap(const struct history *history, struct span span);

#endif
