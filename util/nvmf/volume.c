/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/volume.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define RETRY_SECONDS 0.2
/* How many new controllers in a row may restart the timeout. */
#define MAX_RENEWALS 2

static struct nvme_volume *disk_of(struct volume *volume)
{
	return CONTAINER_OF(volume, struct nvme_volume, volume);
}

static int attach(struct nvme_volume *disk,
		  const struct controller_params *params, uint32_t nsid,
		  struct namespace_facts *facts)
{
	struct controller *controller = &disk->controller;

	if (controller_open(controller, params) ||
	    namespace_describe(controller, nsid, facts))
		return -1;
	if (facts->has_metadata ||
	    facts->block_size > MIN(controller->max_transfer, BUFFER_MAX_SIZE))
		return fail(
			"namespace %" PRIu32
			" has metadata or huge blocks, which are not supported",
			nsid);
	return controller_start_io(controller, disk->depth) ? -1 : 0;
}

static bool is_same(const struct nvme_volume *disk,
		    const struct namespace_facts *found)
{
	static const struct namespace_names none;
	const struct namespace_facts *known = &disk->facts;

	if (found->size < known->size ||
	    found->block_size != known->block_size ||
	    memcmp(&found->names, &known->names, sizeof(none)) != 0)
		return false;
	return memcmp(&known->names, &none, sizeof(none)) != 0 ||
	       !memcmp(disk->serial, disk->controller.identity.sn,
		       sizeof(disk->serial));
}

/* To be called before the controller is closed. */
static void note_losses(struct nvme_volume *disk)
{
	disk->lost_writes |= disk->has_unflushed;
	for (size_t slot = 0; slot < MAX_DEPTH; slot++) {
		const struct io *io = disk->asked[slot].io;

		if (!io || disk->asked[slot].is_lost)
			continue;
		disk->asked[slot].is_lost = true;
		disk->lost++;
		if (io->is_write)
			disk->quiet_at = now() + controller_quiesce_time(
							 &disk->controller);
	}
}

static void start_timeout(struct nvme_volume *disk)
{
	if (disk->give_up_at <= 0)
		disk->give_up_at = now() + disk->params.timeout;
}

/*
 * Silence costs half the time-out, which leaves the rest for reconnecting. A
 * controller that answers keep-alives is only slow, and gets all of it.
 */
static int await_completion(struct nvme_volume *disk, struct completion *done)
{
	const double half = disk->params.timeout / 2;
	struct queue *queue = &disk->controller.io;
	double deadline;
	int err;

	start_timeout(disk);
	deadline = MIN(disk->give_up_at, now() + half);
	err = queue_poll(queue, deadline, done);
	if (err == -ETIMEDOUT) {
		if (keepalive_is_answered(&disk->controller.keepalive)) {
			deadline = disk->give_up_at;
			if (disk->renewals < MAX_RENEWALS)
				disk->give_up_at += half;
		}
		err = queue_await(queue, deadline, done);
	}
	if (err)
		return err;
	disk->give_up_at = 0;
	disk->renewals = 0;
	return 0;
}

static int await_quiet(struct nvme_volume *disk)
{
	const bool renews = disk->renewals++ < MAX_RENEWALS;
	const double left = disk->quiet_at - now();

	if (isinf(disk->quiet_at) ||
	    (!renews && disk->quiet_at > disk->give_up_at))
		return fail("lost the connection to %s during a write",
			    disk->params.fabric->name);
	if (left > 0)
		warnx("waiting %.0f s, until the lost controller can carry out no more writes",
		      left);
	if (pause_for(left))
		return -1;
	if (renews)
		disk->give_up_at = now() + disk->params.timeout;
	return 0;
}

/* A target that is starting up may refuse in any way, so all are retried. */
static int recover(struct nvme_volume *disk)
{
	struct controller_params params = disk->params;
	struct namespace_facts found;

	note_losses(disk);
	start_timeout(disk);
	do {
		controller_close(&disk->controller);
		params.timeout = disk->give_up_at - now() - RETRY_SECONDS;
		if (params.timeout < RETRY_SECONDS)
			return -1;
		forget_failure();
		if (pause_for(RETRY_SECONDS))
			return -1;
	} while (attach(disk, &params, disk->facts.nsid, &found));
	if (is_same(disk, &found))
		return await_quiet(disk);
	return fail("%s came back with another namespace %" PRIu32
		    ": its size or its identifiers have changed",
		    params.fabric->name, found.nsid);
}

static int start(struct volume *volume, struct io *io)
{
	struct nvme_volume *disk = disk_of(volume);
	size_t len = MIN(io->len - io->done, disk->controller.max_transfer);
	uint64_t block = (io->offset + io->done) / volume->unit;
	struct span span;
	const struct command command = {
		.opcode = io->is_write ? nvme_cmd_write : nvme_cmd_read,
		.nsid = disk->facts.nsid,
		.words = { (uint32_t)block, (uint32_t)(block >> 32),
			   (uint32_t)(len / volume->unit - 1) },
		.data = &span,
		.way = disk->way,
	};
	int err;

	buffer_span(&io->buffer, io->done, len, &span);
	err = queue_send(&disk->controller.io, io->slot, &command);
	/* reap() finds a lost queue closed. */
	if (err && err != QUEUE_LOST)
		return err;
	if (err)
		forget_failure();
	disk->asked[io->slot].io = io;
	disk->asked[io->slot].len = len;
	return 0;
}

static struct io *take(struct nvme_volume *disk, size_t slot)
{
	struct io *io = disk->asked[slot].io;

	disk->lost -= disk->asked[slot].is_lost;
	disk->asked[slot].is_lost = false;
	disk->asked[slot].io = NULL;
	return io;
}

static struct io *take_answered(struct nvme_volume *disk,
				const struct completion *done)
{
	struct io *io = take(disk, done->slot);

	if (!done->status) {
		disk->asked[done->slot].retries = (struct retries){ 0 };
		io->done += disk->asked[done->slot].len;
		disk->has_unflushed |= io->is_write;
	}
	return io;
}

/* The controller says how long a change of its ANA state may take. */
static double patience(const struct nvme_volume *disk)
{
	return MAX(disk->params.timeout, disk->controller.identity.anatt);
}

static int reap(struct volume *volume, struct io **answered)
{
	struct nvme_volume *disk = disk_of(volume);
	struct completion done = { 0 };
	int err = disk->lost ? 0 : await_completion(disk, &done);
	char what[64];
	struct io *io;

	if (err && (err != QUEUE_LOST || recover(disk)))
		return -1;
	if (disk->lost) {
		size_t slot = 0;

		while (!disk->asked[slot].is_lost)
			slot++;
		*answered = take(disk, slot);
		return 0;
	}

	*answered = io = take_answered(disk, &done);
	if (!done.status || should_retry(&done, &disk->asked[done.slot].retries,
					 patience(disk)))
		return 0;
	snprintf(what, sizeof(what), "%s at byte %" PRIu64,
		 io->is_write ? "write" : "read", io->offset + io->done);
	return nvme_check(done.status, what);
}

/* Returns its status. */
static int send_flush(struct nvme_volume *disk)
{
	const struct command command = { .opcode = nvme_cmd_flush,
					 .nsid = disk->facts.nsid };
	struct completion done = { 0 };
	struct retries retries = { 0 };
	int err;

	do {
		err = queue_send(&disk->controller.io, 0, &command);
		if (!err)
			err = await_completion(disk, &done);
		/* After a failed flush, the cache may drop the data. */
		disk->lost_writes |= !err && done.status && disk->has_unflushed;
	} while (!err && should_retry(&done, &retries, patience(disk)));
	return err ? err : done.status;
}

static int flush(struct volume *volume)
{
	struct nvme_volume *disk = disk_of(volume);
	bool lost_writes;
	int status;

	/* An interrupt waits, so that the failure can say what is durable. */
	defer_signals(false);
	status = send_flush(disk);
	resume_signals();
	if (status == QUEUE_LOST ? recover(disk) : nvme_check(status, "flush"))
		return -1;
	lost_writes = disk->lost_writes;
	disk->lost_writes = disk->has_unflushed = false;
	disk->give_up_at = 0;
	return lost_writes ? WRITES_LOST : 0;
}

static bool salvage(struct volume *volume)
{
	struct nvme_volume *disk = disk_of(volume);
	struct completion done;
	bool is_durable;

	defer_signals(false);
	while (queue_is_busy(&disk->controller.io) &&
	       !await_completion(disk, &done))
		take_answered(disk, &done);
	is_durable = !disk->lost_writes &&
		     (!disk->has_unflushed || !send_flush(disk)) &&
		     !disk->lost_writes;
	resume_signals();
	note_losses(disk);
	return is_durable;
}

static void abandon(struct volume *volume)
{
	queue_close(&disk_of(volume)->controller.io);
}

int nvme_volume_open(struct nvme_volume *disk,
		     const struct controller_params *params, uint32_t nsid,
		     unsigned int depth, enum fi_rdmastor_way way)
{
	struct volume *volume = &disk->volume;

	*disk = (struct nvme_volume){
		.volume = { .fabric = params->fabric,
			    .start = start,
			    .reap = reap,
			    .sync = flush,
			    .salvage = salvage,
			    .abandon = abandon },
		.params = *params,
		.depth = depth,
		.way = way,
	};
	if (attach(disk, params, nsid, &disk->facts))
		return -1;
	memcpy(disk->serial, disk->controller.identity.sn,
	       sizeof(disk->serial));
	volume->max_read = volume->max_write = disk->controller.max_transfer;
	volume->unit = disk->facts.block_size;
	return 0;
}

void nvme_volume_warn(const struct nvme_volume *disk)
{
	double left = disk->quiet_at - now();

	if (isinf(left))
		extend_failure(
			"; with no keep-alive timeout, the target may carry out an unanswered write at any time");
	else if (left > 0)
		extend_failure(
			"; the target may carry out an unanswered write for another %u s",
			(unsigned int)(left + 0.99));
}

void nvme_volume_close(struct nvme_volume *disk)
{
	controller_close(&disk->controller);
}
