/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/mutex.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#define THREADS 4
#define TURNS 2000

static struct rs_mutex mutex;
static size_t total;

/* Yielding within the lock makes the others sleep on it. */
static void *count_up(void *errno_changed)
{
	errno = ENOTTY;
	for (int i = 0; i < TURNS; i++) {
		size_t seen;

		rs_mutex_lock(&mutex);
		seen = total;
		sched_yield();
		total = seen + 1;
		rs_mutex_unlock(&mutex);
	}
	*(bool *)errno_changed = errno != ENOTTY;
	return NULL;
}

Test(mutex, excludes_and_wakes_every_sleeper, .timeout = 120)
{
	bool errno_changed[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		cr_assert(!pthread_create(&threads[i], NULL, count_up,
					  &errno_changed[i]));
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		cr_assert_not(errno_changed[i]);
	}
	cr_assert_eq(total, (size_t)THREADS * TURNS);
}

Test(mutex, a_try_succeeds_only_while_it_is_free)
{
	cr_assert(rs_mutex_try(&mutex));
	cr_assert_not(rs_mutex_try(&mutex));
	rs_mutex_unlock(&mutex);
	cr_assert(rs_mutex_try(&mutex));
}

#define REVOCATIONS 300

static atomic_bool is_over;
static volatile size_t holders;
static size_t overlaps;

/* Long enough that an intruder is seen, on one processor or on two. */
static void hold(bool yields)
{
	holders++;
	if (yields)
		sched_yield();
	overlaps += holders != 1;
	holders--;
}

static void *take_many_turns(void *biased_turns)
{
	for (size_t turn = 0; !is_over; turn++) {
		bool by_bias = rs_mutex_enter(&mutex);

		hold(turn % 16 == 0);
		*(size_t *)biased_turns += by_bias;
		rs_mutex_leave(&mutex, by_bias, true);
	}
	return NULL;
}

Test(mutex, a_bias_is_earned_and_revoked_without_overlap, .timeout = 120)
{
	size_t biased_turns = 0;
	pthread_t favourite;

	cr_assert(!pthread_create(&favourite, NULL, take_many_turns,
				  &biased_turns));
	for (int i = 0; i < REVOCATIONS; i++) {
		bool by_bias;

		while (mutex.state != RS_MUTEX_BIASED)
			sched_yield();
		by_bias = rs_mutex_enter(&mutex);
		cr_assert_not(by_bias);
		hold(true);
		rs_mutex_leave(&mutex, by_bias, true);
	}
	is_over = true;
	pthread_join(favourite, NULL);
	cr_assert_eq(overlaps, 0);
	cr_assert_gt(biased_turns, 0);
}
