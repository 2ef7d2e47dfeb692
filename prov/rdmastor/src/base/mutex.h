/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The data path's mutex: a futex that costs one inline atomic instruction each
 * way when uncontended. A pthread mutex would be a fifth of the user-space
 * instructions of a small message.
 */
#ifndef RS_BASE_MUTEX_H
#define RS_BASE_MUTEX_H

#include <stdatomic.h>

#include "base/util.h"

/* These let TSan check the order of locks, as it does the C library's. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define RS_TELL_TSAN(event, ...) __tsan_mutex_##event(__VA_ARGS__)
#else
#define RS_TELL_TSAN(event, ...) ((void)0)
#endif

enum {
	RS_MUTEX_FREE,
	RS_MUTEX_HELD,
	/* Held, and someone may be asleep on it. */
	RS_MUTEX_CONTENDED
};

/* A zeroed one is free, and it needs no destroying. */
struct rs_mutex {
	atomic_uint state;
};

/* Neither changes errno. */
RS_COLD void rs_mutex_await(struct rs_mutex *mutex);
RS_COLD void rs_mutex_wake(struct rs_mutex *mutex);

static inline bool rs_mutex_grab(struct rs_mutex *mutex)
{
	unsigned int expected = RS_MUTEX_FREE;

	return atomic_compare_exchange_strong_explicit(&mutex->state, &expected,
						       RS_MUTEX_HELD,
						       memory_order_acquire,
						       memory_order_relaxed);
}

static inline bool rs_mutex_try(struct rs_mutex *mutex)
{
	bool taken;

	RS_TELL_TSAN(pre_lock, mutex, __tsan_mutex_try_lock);
	taken = rs_mutex_grab(mutex);
	RS_TELL_TSAN(post_lock, mutex,
		     __tsan_mutex_try_lock |
			     (taken ? 0 : __tsan_mutex_try_lock_failed),
		     0);
	return taken;
}

static inline void rs_mutex_lock(struct rs_mutex *mutex)
{
	RS_TELL_TSAN(pre_lock, mutex, 0);
	if (!rs_mutex_grab(mutex))
		rs_mutex_await(mutex);
	RS_TELL_TSAN(post_lock, mutex, 0, 0);
}

static inline void rs_mutex_unlock(struct rs_mutex *mutex)
{
	RS_TELL_TSAN(pre_unlock, mutex, 0);
	if (atomic_exchange_explicit(&mutex->state, RS_MUTEX_FREE,
				     memory_order_release) ==
	    RS_MUTEX_CONTENDED)
		rs_mutex_wake(mutex);
	RS_TELL_TSAN(post_unlock, mutex, 0);
}

#endif
