/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/volume.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define RETRY_SECONDS 0.2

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

static void note_losses(struct nvme_volume *disk)
{
	disk->lost_writes |= disk->has_unflushed;
	disk->lost = 0;
	for (size_t slot = 0; slot < MAX_DEPTH; slot++) {
		disk->asked[slot].is_lost = disk->asked[slot].io;
		disk->lost += disk->asked[slot].is_lost;
	}
}

/* Silence costs half the time-out, which leaves the rest for reconnecting. */
static double answer_deadline(struct nvme_volume *disk)
{
	double time = now();

	if (disk->give_up_at <= 0)
		disk->give_up_at = time + disk->params.timeout;
	return MIN(disk->give_up_at, time + disk->params.timeout / 2);
}

/* A target that is starting up may refuse in any way, so all are retried. */
static int recover(struct nvme_volume *disk)
{
	struct controller_params params = disk->params;
	struct namespace_facts found;

	note_losses(disk);
	answer_deadline(disk);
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
		return 0;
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

static int reap(struct volume *volume, struct io **answered)
{
	struct nvme_volume *disk = disk_of(volume);
	struct completion done = { 0 };
	char what[64];
	struct io *io;
	int err = disk->lost ? 0 :
			       queue_await(&disk->controller.io,
					   answer_deadline(disk), &done);

	if (err && (err != QUEUE_LOST || recover(disk)))
		return -1;
	if (disk->lost) {
		size_t slot = 0;

		while (!disk->asked[slot].is_lost)
			slot++;
		*answered = take(disk, slot);
		return 0;
	}

	disk->give_up_at = 0;
	*answered = io = take(disk, done.slot);
	if (done.status) {
		snprintf(what, sizeof(what), "%s at byte %" PRIu64,
			 io->is_write ? "write" : "read",
			 io->offset + io->done);
		return nvme_check(done.status, what);
	}
	io->done += disk->asked[done.slot].len;
	disk->has_unflushed |= io->is_write;
	return 0;
}

static int flush(struct volume *volume)
{
	struct nvme_volume *disk = disk_of(volume);
	const struct command command = { .opcode = nvme_cmd_flush,
					 .nsid = disk->facts.nsid };
	int status = queue_call(&disk->controller.io, &command,
				answer_deadline(disk), NULL);
	bool lost_writes;

	if (status == QUEUE_LOST ? recover(disk) : nvme_check(status, "flush"))
		return -1;
	lost_writes = disk->lost_writes;
	disk->lost_writes = disk->has_unflushed = false;
	disk->give_up_at = 0;
	return lost_writes ? WRITES_LOST : 0;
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

void nvme_volume_close(struct nvme_volume *disk)
{
	controller_close(&disk->controller);
}
