/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/commands.h"

#include <inttypes.h>

#include "common/print.h"

static int open_disk(struct nvme_volume *disk, const struct nvme_job *job)
{
	return nvme_volume_open(disk, &job->controller, MAX(job->nsid, 1),
				job->pace.depth, job->way);
}

static uint64_t room_from(const struct nvme_volume *disk, uint64_t offset)
{
	return disk->facts.size - MIN(offset, disk->facts.size);
}

static uint64_t length_or_rest(const struct nvme_volume *disk,
			       const struct nvme_job *job)
{
	return job->length == SIZE_UNKNOWN ? room_from(disk, job->offset) :
					     job->length;
}

static int check_range(const struct nvme_volume *disk, uint64_t offset,
		       uint64_t length)
{
	if (offset <= disk->facts.size && length <= room_from(disk, offset))
		return 0;
	if (!length)
		return fail("offset %" PRIu64
			    " is out of range: the namespace has %" PRIu64
			    " bytes",
			    offset, disk->facts.size);
	return fail("%" PRIu64 " bytes at offset %" PRIu64
		    " are out of range: the namespace has %" PRIu64,
		    length, offset, disk->facts.size);
}

static int check_blocks(const struct nvme_volume *disk, uint64_t offset,
			uint64_t length, bool writes)
{
	size_t block_size = disk->facts.block_size;

	if (check_range(disk, offset, length))
		return -1;
	if (offset % block_size && !length)
		return fail(
			"offset %" PRIu64
			" is not aligned: it must be a multiple of the block size, %zu",
			offset, block_size);
	if (offset % block_size || length % block_size)
		return fail(
			"%" PRIu64 " bytes at offset %" PRIu64
			" are not aligned: both must be multiples of the block size, %zu",
			length, offset, block_size);
	if (writes && disk->facts.is_read_only)
		return fail("the namespace is write-protected");
	return 0;
}

static int read_range(struct nvme_volume *disk, const struct nvme_job *job)
{
	struct copy copy = { .volume = &disk->volume,
			     .pace = job->pace,
			     .offset = job->offset,
			     .length = length_or_rest(disk, job) };
	struct target target;
	bool failed;

	if (check_range(disk, copy.offset, copy.length))
		return -1;
	failed = target_open(&target, job->file, DEFFILEMODE) ||
		 download(&copy, &target) || target_finish(&target);
	target_close(&target, failed);
	if (failed)
		return -1;
	print_copy(&copy, job->json);
	return 0;
}

int nvme_get(const struct nvme_job *job)
{
	struct nvme_volume disk;
	int err = open_disk(&disk, job) ? -1 : read_range(&disk, job);

	nvme_volume_close(&disk);
	return err;
}

static int measure_source(const struct nvme_volume *disk, uint64_t offset,
			  struct source *source)
{
	uint64_t room = room_from(disk, offset);

	/* A pipe is not used up for a write that is refused anyway. */
	if (check_blocks(disk, offset, 0, true) || source_measure(source, room))
		return -1;
	if (source->size != SIZE_UNKNOWN)
		return 0;
	return fail("%s runs out of range: it has more than the %" PRIu64
		    " bytes from offset %" PRIu64 " to the namespace's end",
		    source->name, room, offset);
}

/* Blocks cannot be taken back, so all that can be known is checked first. */
static int write_range(struct nvme_volume *disk, const struct nvme_job *job,
		       struct source *source)
{
	struct copy copy = { .volume = &disk->volume,
			     .pace = job->pace,
			     .offset = job->offset,
			     .length = job->length };

	if (copy.length == SIZE_UNKNOWN) {
		if (measure_source(disk, copy.offset, source))
			return -1;
		copy.length = source->size;
	}
	if (check_blocks(disk, copy.offset, copy.length, true))
		return -1;
	if (copy.length > source->size)
		return fail("%s has only %" PRIu64 " of the %" PRIu64 " bytes",
			    source->name, source->size, copy.length);
	if (upload(&copy, source)) {
		note_partial_write(&copy);
		nvme_volume_warn(disk);
		return -1;
	}
	print_copy(&copy, job->json);
	return 0;
}

int nvme_put(const struct nvme_job *job)
{
	struct nvme_volume disk;
	struct source source;
	int err = source_open(&source, job->file);

	if (!err) {
		err = open_disk(&disk, job) ? -1 :
					      write_range(&disk, job, &source);
		nvme_volume_close(&disk);
	}
	source_close(&source);
	return err;
}

static int measure(struct nvme_volume *disk, const struct nvme_job *job)
{
	struct bench bench = job->bench;
	struct bench_result result;

	bench.volume = &disk->volume;
	bench.pace = job->pace;
	bench.offset = job->offset;
	bench.length = length_or_rest(disk, job);
	if (check_blocks(disk, bench.offset, bench.length, job->bench_writes))
		return -1;
	if (bench_run(&bench, job->bench_writes, &result)) {
		nvme_volume_warn(disk);
		return -1;
	}
	print_bench(&result, 1, job->json);
	return 0;
}

int nvme_bench(const struct nvme_job *job)
{
	struct nvme_volume disk;
	int err = open_disk(&disk, job) ? -1 : measure(&disk, job);

	nvme_volume_close(&disk);
	return err;
}
