/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What a domain shows of itself to rdmastor-stat.
 *
 * The service thread describes the domain in the round that it makes once a
 * second anyway, and writes that to a file in memory. The file has no name, so
 * it goes with the process, and a reader gets at it through /proc/PID/fd, which
 * only the owner may enter. Readers share nothing with the data path, and need
 * nothing from the process: one that hangs shows its last snapshot, and the age
 * of that says so.
 *
 * A snapshot goes out in one write, which no stop or held lock can cut in two.
 * A reader that overlaps the write finds the checksum wrong, and reads again.
 */
#ifndef RS_STAT_SNAPSHOT_H
#define RS_STAT_SNAPSHOT_H

#include "stat/records.h"

/* Once the service thread has started, only that uses it. */
struct rs_snapshot {
	/* Negative if there is no file. The domain works without. */
	int fd;
	int rank;
	char *bytes;
	size_t size;
	size_t capacity;
	/* How many more entries of lists it may look at. */
	size_t steps_left;
	/* Memory ran out, so the previous snapshot has to stand. */
	bool has_gap;
};

/* When a count last moved, as far as snapshots show. It starts zeroed. */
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
 * Whether a walk that has seen @seen entries may look at another. The data path
 * waits meanwhile, so all walks share one budget. A list's first entry is never
 * refused, or a peer would seem to have nothing waiting.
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

static inline uint64_t rs_idle_since(struct rs_idle_clock *stillness,
				     uint64_t count, uint64_t now)
{
	if (count != stillness->count || !stillness->since)
		*stillness = (struct rs_idle_clock){ count, now };
	return stillness->since;
}

#endif
