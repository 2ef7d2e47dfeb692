/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/mutex.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static void futex(struct rs_mutex *mutex, int operation, unsigned int value)
{
	int callers_errno = errno;

	syscall(SYS_futex, &mutex->state, operation, value, NULL, NULL, 0);
	errno = callers_errno;
}

/* Others may still be asleep, so we take it as contended. */
void rs_mutex_await(struct rs_mutex *mutex)
{
	while (atomic_exchange_explicit(&mutex->state, RS_MUTEX_CONTENDED,
					memory_order_acquire) != RS_MUTEX_FREE)
		futex(mutex, FUTEX_WAIT_PRIVATE, RS_MUTEX_CONTENDED);
}

/* The next holder may have freed @mutex: FUTEX_WAKE does not dereference it. */
void rs_mutex_wake(struct rs_mutex *mutex)
{
	futex(mutex, FUTEX_WAKE_PRIVATE, 1);
}
