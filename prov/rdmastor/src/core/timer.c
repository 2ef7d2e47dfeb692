/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "core/timer.h"

#include "base/os.h"

void rs_timers_wake(struct rs_timers *timers)
{
	atomic_store(&timers->woken, true);
	rs_thread_wake(timers->thread);
}

/* A callback may set or cancel any timer, so the due ones are set apart. */
void rs_timers_run(struct rs_timers *timers, uint64_t now)
{
	struct rs_timer *timer;
	struct rs_list due;

	rs_list_init(&due);
	rs_list_for_each_safe(timer, &timers->armed, struct rs_timer, link)
		if (timer->deadline <= now)
			rs_list_move(&due, &timer->link);
	while (!rs_list_empty(&due)) {
		timer = rs_list_pop(&due, struct rs_timer, link);
		timer->fired_at = now;
		if (timer->fn)
			timer->fn(timer);
	}
}

uint64_t rs_timers_next(const struct rs_timers *timers)
{
	const struct rs_timer *timer;
	uint64_t next = RS_NEVER;

	rs_list_for_each(timer, &timers->armed, struct rs_timer, link)
		next = rs_min(next, timer->deadline);
	return next;
}

void rs_timer_init(struct rs_timer *timer, struct rs_timers *timers,
		   void (*fn)(struct rs_timer *timer))
{
	*timer = (struct rs_timer){ .timers = timers, .fn = fn };
	rs_list_init(&timer->link);
}

void rs_timer_set(struct rs_timer *timer, uint64_t deadline)
{
	timer->deadline = deadline;
	rs_list_move(&timer->timers->armed, &timer->link);
	if (deadline < timer->timers->due)
		rs_timers_wake(timer->timers);
}
