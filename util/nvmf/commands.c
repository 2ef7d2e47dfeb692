/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/commands.h"

#include <inttypes.h>
#include <math.h>

#include "common/print.h"
#include "common/progress.h"

/* Close it even if this fails. */
static int open_disk(struct volume *disk, const struct nvme_job *job,
		     bool writes)
{
	struct nvme_params params = job->params;

	params.nsid = MAX(params.nsid, 1);
	params.depth = job->pace.depth;
	*disk = (struct volume){ .stop_waiting = rdmastor_nvme_stop_waiting };
	return rdmastor_nvme_open(&params, writes ? O_RDWR : O_RDONLY,
				  &disk->handle) ?
		       fail("%s", rdmastor_error()) :
		       0;
}

/* Adds to a failure for how long a write may still land, if one may. */
static void warn_of_late_writes(const struct volume *disk)
{
	double left = rdmastor_nvme_quiet_at(disk->handle) - now();

	if (isinf(left))
		extend_failure(
			"; with no keep-alive timeout, the target may carry out an unanswered write at any time");
	else if (left > 0)
		extend_failure(
			"; the target may carry out an unanswered write for another %u s",
			(unsigned int)(left + 0.99));
}

static uint64_t size_of(const struct volume *disk)
{
	return rdmastor_get_info(disk->handle)->size;
}

static uint64_t room_from(const struct volume *disk, uint64_t offset)
{
	return size_of(disk) - MIN(offset, size_of(disk));
}

static uint64_t length_or_rest(const struct volume *disk,
			       const struct nvme_job *job)
{
	return job->length == SIZE_UNKNOWN ? room_from(disk, job->offset) :
					     job->length;
}

static int check_range(const struct volume *disk, uint64_t offset,
		       uint64_t length)
{
	if (offset <= size_of(disk) && length <= room_from(disk, offset))
		return 0;
	if (!length)
		return fail("offset %" PRIu64
			    " is out of range: the namespace has %" PRIu64
			    " bytes",
			    offset, size_of(disk));
	return fail("%" PRIu64 " bytes at offset %" PRIu64
		    " are out of range: the namespace has %" PRIu64,
		    length, offset, size_of(disk));
}

static int check_blocks(const struct volume *disk, uint64_t offset,
			uint64_t length)
{
	size_t block_size = rdmastor_get_info(disk->handle)->block_size;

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
	return 0;
}

static int read_range(struct volume *disk, const struct nvme_job *job)
{
	struct copy copy = { .volume = disk,
			     .pace = job->pace,
			     .offset = job->offset,
			     .length = length_or_rest(disk, job) };
	struct target target;
	bool failed;

	if (check_range(disk, copy.offset, copy.length))
		return -1;
	progress_begin();
	progress_expect(copy.length, 0);
	failed = target_open(&target, job->file, DEFFILEMODE) ||
		 download(&copy, &target) || target_finish(&target);
	target_close(&target, failed);
	return conclude_copy(failed ? -1 : 0, &copy, job->json);
}

int nvme_get(const struct nvme_job *job)
{
	struct volume disk;
	int err = open_disk(&disk, job, false) ? -1 : read_range(&disk, job);

	rdmastor_close(disk.handle);
	return err;
}

static int measure_source(const struct volume *disk, uint64_t offset,
			  struct source *source)
{
	uint64_t room = room_from(disk, offset);

	/* A pipe is not used up for a write that is refused anyway. */
	if (check_blocks(disk, offset, 0) || source_measure(source, room))
		return -1;
	if (source->size != SIZE_UNKNOWN)
		return 0;
	return fail("%s runs out of range: it has more than the %" PRIu64
		    " bytes from offset %" PRIu64 " to the namespace's end",
		    source->name, room, offset);
}

/* Blocks cannot be taken back, so all that can be known is checked first. */
static int write_range(struct volume *disk, const struct nvme_job *job,
		       struct source *source)
{
	struct copy copy = { .volume = disk,
			     .pace = job->pace,
			     .offset = job->offset,
			     .length = job->length };

	if (copy.length == SIZE_UNKNOWN) {
		if (measure_source(disk, copy.offset, source))
			return -1;
		copy.length = source->size;
	}
	if (check_blocks(disk, copy.offset, copy.length))
		return -1;
	if (copy.length > source->size)
		return fail("%s has only %" PRIu64 " of the %" PRIu64 " bytes",
			    source->name, source->size, copy.length);
	progress_begin();
	progress_expect(copy.length, 0);
	if (!conclude_copy(upload(&copy, source), &copy, job->json))
		return 0;
	note_partial_write(&copy);
	warn_of_late_writes(disk);
	return -1;
}

int nvme_put(const struct nvme_job *job)
{
	struct volume disk;
	struct source source;
	int err = source_open(&source, job->file);

	if (!err) {
		err = open_disk(&disk, job, true) ?
			      -1 :
			      write_range(&disk, job, &source);
		rdmastor_close(disk.handle);
	}
	source_close(&source);
	return err;
}

static int measure(struct volume *disk, const struct nvme_job *job)
{
	struct bench bench = job->bench;
	struct bench_result result;

	bench.volume = disk;
	bench.pace = job->pace;
	bench.offset = job->offset;
	bench.length = length_or_rest(disk, job);
	if (check_blocks(disk, bench.offset, bench.length))
		return -1;
	if (bench_run(&bench, job->bench_writes, &result)) {
		warn_of_late_writes(disk);
		return -1;
	}
	print_bench(&result, 1, job->json);
	return 0;
}

int nvme_bench(const struct nvme_job *job)
{
	struct volume disk;
	int err = open_disk(&disk, job, job->bench_writes) ?
			  -1 :
			  measure(&disk, job);

	rdmastor_close(disk.handle);
	return err;
}
