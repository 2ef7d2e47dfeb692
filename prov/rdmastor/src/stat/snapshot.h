/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Snapshots of a domain, for rdmastor-stat. records.h has their format.
 *
 * Once a second the progress thread dumps the domain's state, and writes it to
 * a memfd. That has no name, so it ends with the process. Readers open it
 * through /proc/PID/fd, which only the owner may enter. They share nothing with
 * the data path and need no help from the process: one that hangs shows its
 * last snapshot, whose age gives it away.
 *
 * A snapshot is written with one pwrite(), so a stopped process never leaves
 * half of one. A reader that overlaps the write sees a bad checksum and
 * retries.
 */
#ifndef RS_STAT_SNAPSHOT_H
#define RS_STAT_SNAPSHOT_H

#include "stat/records.h"

/* Once the progress thread has started, only that thread uses it. */
struct rs_snapshot {
	/* Negative if there is no file. The domain works without. */
	int fd;
	int rank;
	char *bytes;
	size_t size;
	size_t capacity;
	/* How many more list entries this snapshot may visit. */
	size_t steps_left;
	/* Memory ran out, so the previous snapshot stays published. */
	bool has_gap;
};

/* When a counter last changed, to within one snapshot. It starts zeroed. */
struct rs_idle_clock {
	uint64_t count;
	uint64_t since;
};

void rs_snapshot_open(struct rs_snapshot *snapshot);
void rs_snapshot_close(struct rs_snapshot *snapshot);

void rs_snapshot_begin(struct rs_snapshot *snapshot);
void rs_snapshot_add(struct rs_snapshot *snapshot, enum rs_snap_type type,
		     const void *record, size_t size);
/* It needs no lock. */
void rs_snapshot_publish(struct rs_snapshot *snapshot);

/*
 * Whether a list walk that has visited @seen entries may go on. Walks hold up
 * the data path, so all share one budget. A list's first entry is always
 * allowed, or a stalled peer would seem to have nothing waiting.
 */
static inline bool rs_snapshot_step(struct rs_snapshot *snapshot, size_t seen)
{
	if (!snapshot->steps_left)
		return !seen;
	snapshot->steps_left--;
	return true;
}

static inline void rs_snapshot_add_wait(struct rs_snapshot *snapshot,
					enum rs_waiter waiter,
					enum rs_resource resource, size_t count,
					bool is_partial)
{
	if (count)
		rs_snapshot_add(snapshot, RS_SNAP_WAIT,
				&(struct rs_snap_wait){ (uint16_t)waiter,
							(uint16_t)resource,
							is_partial, count },
				sizeof(struct rs_snap_wait));
}

static inline struct rs_snap_level rs_snap_level(size_t limit, size_t used,
						 size_t peak)
{
	return (struct rs_snap_level){ (uint32_t)rs_sub_sat(limit, used),
				       (uint32_t)rs_sub_sat(limit, peak),
				       (uint32_t)limit };
}

static inline uint64_t rs_idle_since(struct rs_idle_clock *clock,
				     uint64_t count, uint64_t now)
{
	if (count != clock->count || !clock->since)
		*clock = (struct rs_idle_clock){ count, now };
	return clock->since;
}

#endif
