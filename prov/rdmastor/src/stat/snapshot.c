/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stat/snapshot.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/job.h"
#include "base/log.h"
#include "base/os.h"

#define WALK_BUDGET 1024

void rs_snapshot_open(struct rs_snapshot *snapshot)
{
	size_t rank;
	bool has_rank = rs_job_rank(&rank) && rank <= INT_MAX;

	*snapshot = (struct rs_snapshot){ .fd = rs_memfd(RS_SNAPSHOT_NAME),
					  .rank = has_rank ? (int)rank : -1 };
	if (snapshot->fd < 0)
		rs_info("rdmastor-stat will not see this domain: %s\n",
			strerror(-snapshot->fd));
}

void rs_snapshot_close(struct rs_snapshot *snapshot)
{
	if (snapshot->fd >= 0)
		close(snapshot->fd);
	free(snapshot->bytes);
}

void rs_snapshot_begin(struct rs_snapshot *snapshot)
{
	snapshot->size = sizeof(struct rs_snap_header);
	snapshot->steps_left = WALK_BUDGET;
	snapshot->has_gap = false;
}

static bool make_room(struct rs_snapshot *snapshot, size_t size)
{
	size_t capacity = size + size / 2;
	char *bytes;

	if (size <= snapshot->capacity)
		return true;
	bytes = size <= UINT32_MAX ? realloc(snapshot->bytes, capacity) : NULL;
	if (!bytes)
		return false;
	snapshot->bytes = bytes;
	snapshot->capacity = capacity;
	return true;
}

void rs_snapshot_add(struct rs_snapshot *snapshot, enum rs_snap_type type,
		     const void *record, size_t size)
{
	const struct rs_snap_tag tag = { type, (uint32_t)size };
	size_t end = snapshot->size + sizeof(tag) + size;

	rs_assert(size % sizeof(uint64_t) == 0);
	if (snapshot->has_gap || !make_room(snapshot, end)) {
		snapshot->has_gap = true;
		return;
	}
	memcpy(snapshot->bytes + snapshot->size, &tag, sizeof(tag));
	memcpy(snapshot->bytes + end - size, record, size);
	snapshot->size = end;
}

/*
 * RLIMIT_FSIZE only shortens a write at offset 0, unless it is zero: that
 * raises SIGXFSZ, which the calling thread may not have blocked.
 */
static bool may_write(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur;
}

void rs_snapshot_publish(struct rs_snapshot *snapshot)
{
	struct rs_snap_header header = { .magic = RS_SNAPSHOT_MAGIC,
					 .version = RS_SNAPSHOT_VERSION,
					 .size = (uint32_t)snapshot->size };

	if (snapshot->has_gap)
		return;
	header.checksum = rs_snap_checksum(snapshot->bytes + sizeof(header),
					   snapshot->size - sizeof(header));
	memcpy(snapshot->bytes, &header, sizeof(header));
	if (!may_write() ||
	    pwrite(snapshot->fd, snapshot->bytes, snapshot->size, 0) !=
		    (ssize_t)snapshot->size)
		rs_info("cannot write a snapshot for rdmastor-stat\n");
}
