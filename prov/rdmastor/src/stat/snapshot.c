/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stat/snapshot.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"

#define WALK_BUDGET 1024

static int find_rank(void)
{
	static const char *const names[] = { "PMIX_RANK", "PMI_RANK",
					     "SLURM_PROCID" };

	for (size_t i = 0; i < RS_ARRAY_SIZE(names); i++) {
		const char *text = getenv(names[i]);
		char *end = NULL;
		long rank = text && *text ? strtol(text, &end, 10) : -1;

		if (rank >= 0 && rank <= INT_MAX && !*end)
			return (int)rank;
	}
	return -1;
}

void rs_snapshot_open(struct rs_snapshot *snapshot)
{
	*snapshot = (struct rs_snapshot){ .fd = rs_memfd(RS_SNAPSHOT_NAME),
					  .rank = find_rank() };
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

	if (snapshot->has_gap || !make_room(snapshot, end)) {
		snapshot->has_gap = true;
		return;
	}
	memcpy(snapshot->bytes + snapshot->size, &tag, sizeof(tag));
	memcpy(snapshot->bytes + end - size, record, size);
	snapshot->size = end;
}

/*
 * A limit on file sizes cuts a write short, but one that leaves no room at all
 * raises SIGXFSZ. Only the service thread is sure to block that.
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
