/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Virtual time, in steps of a microsecond. The timers are on a wheel, since a
 * storm with no limit sets a hundred million.
 */
#include "model.h"

#define SPOKES ((size_t)1 << 18)

static struct rs_list wheel[SPOKES];
static size_t timers;
static uint64_t now;
static uint64_t random_state;

uint64_t rs_now(void)
{
	return now;
}

uint64_t rs_random(void)
{
	return rs_hash_mix(rs_hash_mix(++random_state, 0), 0);
}

void clock_reset(uint64_t seed)
{
	for (size_t i = 0; i < SPOKES; i++)
		rs_list_init(&wheel[i]);
	now = 1000 * SECOND;
	random_state = rs_hash_mix(seed, 0);
}

void timer_init(struct timer *timer, void (*fire)(struct timer *timer))
{
	rs_list_init(&timer->link);
	timer->fire = fire;
}

void timer_set(struct timer *timer, uint64_t at)
{
	timers -= rs_list_linked(&timer->link);
	rs_list_remove(&timer->link);
	if (at == RS_NEVER)
		return;
	timer->at = rs_max(at, now + 1);
	rs_list_append(&wheel[(timer->at + USEC - 1) / USEC % SPOKES],
		       &timer->link);
	timers++;
}

static void fire_due(struct rs_list *spoke)
{
	struct timer *timer;
	struct rs_list due;

	rs_list_init(&due);
	rs_list_for_each_safe(timer, spoke, struct timer, link)
		if (timer->at <= now)
			rs_list_move(&due, &timer->link);
	while (!rs_list_empty(&due)) {
		timer = rs_list_pop(&due, struct timer, link);
		timers--;
		timer->fire(timer);
	}
}

void clock_run(void)
{
	while (timers) {
		struct rs_list *spoke;

		now += USEC;
		spoke = &wheel[now / USEC % SPOKES];
		if (!rs_list_empty(spoke))
			fire_due(spoke);
	}
}
