/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The monitor's ring of changed ranges. Its readers take no lock. */
#include <stdatomic.h>

#include "base/thread.h"
#include "mr/monitor.h"

static struct {
	atomic_uintptr_t start;
	atomic_uintptr_t end;
} ring[RS_MONITOR_RING];

/* How many changes have been published. */
static _Atomic uint64_t published;
/* Held with signals blocked: a handler's munmap() waits for the reader. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void rs_monitor_publish(struct rs_range gone)
{
	uint64_t head;

	pthread_mutex_lock(&lock);
	head = atomic_load(&published);
	atomic_store(&ring[head % RS_MONITOR_RING].start, gone.start);
	atomic_store(&ring[head % RS_MONITOR_RING].end, gone.end);
	atomic_store(&published, head + 1);
	pthread_mutex_unlock(&lock);
}

void rs_monitor_report(struct rs_range gone)
{
	sigset_t signals;

	rs_block_signals(&signals);
	rs_monitor_publish(gone);
	rs_restore_signals(&signals);
}

void rs_monitor_reset_ring(void)
{
	pthread_mutex_init(&lock, NULL);
	atomic_fetch_add(&published, RS_MONITOR_RING);
}

uint64_t rs_monitor_cursor(void)
{
	return atomic_load(&published);
}

bool rs_monitor_next(uint64_t *cursor, struct rs_range *gone)
{
	uint64_t head = atomic_load(&published);

	if (rs_likely(*cursor == head))
		return false;
	gone->start = atomic_load(&ring[*cursor % RS_MONITOR_RING].start);
	gone->end = atomic_load(&ring[*cursor % RS_MONITOR_RING].end);

	/* A writer may have reached this entry while we were copying it. */
	head = atomic_load(&published);
	if (head - *cursor < RS_MONITOR_RING) {
		++*cursor;
	} else {
		*gone = RS_EVERY_ADDRESS;
		*cursor = head;
	}
	return true;
}
