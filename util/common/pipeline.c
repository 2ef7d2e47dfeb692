/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/pipeline.h"

#include <inttypes.h>
#include <stdio.h>

/* Another thread may take a signal, so no wait is longer than this. */
#define NAP_MSEC 100
/* For the vectors of one submission. */
#define MAX_BATCH_PIECES (2 * RDMASTOR_MAX_IOV)

void pipeline_open(struct pipeline *pipeline, struct volume *volume,
		   struct pace pace, bool writes)
{
	const struct rdmastor_info *info = rdmastor_get_info(volume->handle);
	size_t block = MIN(pace.block,
			   writes ? info->max_write : info->max_read);

	pace.block = MAX(block - block % info->block_size, info->block_size);
	*pipeline = (struct pipeline){ .volume = volume,
				       .pace = pace,
				       .writes = writes };
	for (unsigned int i = 0; i < pace.depth; i++)
		pipeline->slots[i].is_finished = true;
}

void pipeline_close(struct pipeline *pipeline)
{
	struct volume *volume = pipeline->volume;

	if (pipeline->busy || pipeline->is_flushing) {
		if (volume->stop_waiting)
			volume->stop_waiting(volume->handle);
		rdmastor_drain(volume->handle);
		while (rdmastor_reap(volume->handle, pipeline->reaped,
				     REAP_BATCH, 0))
			;
	}
	for (unsigned int i = 0; i < pipeline->pace.depth; i++)
		if (pipeline->slots[i].buffer.pages)
			buffer_free(&pipeline->slots[i].buffer, volume->handle);
}

void pipeline_turn(struct pipeline *pipeline, struct volume *volume,
		   bool writes)
{
	pipeline->volume = volume;
	pipeline->writes = writes;
}

struct io *pipeline_slot(struct pipeline *pipeline, unsigned int slot)
{
	const size_t block = pipeline->pace.block;
	struct io *io = &pipeline->slots[slot];
	int err;

	if (io->buffer.pages)
		return io;
	err = pipeline->has_plain_buffers ?
		      buffer_alloc_plain(&io->buffer, block) :
		      buffer_alloc(&io->buffer, pipeline->volume->handle,
				   block);
	return err ? NULL : io;
}

/* With no @io, it was a flush. */
static int fail_request(const struct pipeline *pipeline, const struct io *io,
			int err, const char *why)
{
	const char *path = pipeline->volume->path;
	const char *verb = pipeline->writes ? "write" : "read";
	char where[32] = "";

	if (io)
		snprintf(where, sizeof(where), "at byte %" PRIu64, io->offset);
	note_library_failure(err, path || io ? verb : "flush",
			     path ? path : where, why);
	return -1;
}

static struct rdmastor_request describe(const struct pipeline *pipeline,
					struct io *io, const struct iovec *iov,
					size_t count)
{
	return (struct rdmastor_request){
		.op = pipeline->writes ? RDMASTOR_WRITE : RDMASTOR_READ,
		.flags = pipeline->writes && !pipeline->is_stable ?
				 RDMASTOR_UNSTABLE :
				 0,
		.offset = io->offset,
		.iov = iov,
		.iov_count = count,
		.context = io,
	};
}

/* Returns how many of @ios it has submitted, or a negative errno. */
static int submit_some(struct pipeline *pipeline, struct io *const *ios,
		       unsigned int count)
{
	struct rdmastor_request requests[REAP_BATCH];
	struct iovec pieces[MAX_BATCH_PIECES];
	size_t taken = 0, used = 0;
	struct span span;

	for (; taken < MIN(count, REAP_BATCH) &&
	       used + ios[taken]->buffer.count <= MAX_BATCH_PIECES;
	     taken++) {
		buffer_span(&ios[taken]->buffer, 0, ios[taken]->len, &span);
		memcpy(pieces + used, span.pieces,
		       span.count * sizeof(*pieces));
		requests[taken] = describe(pipeline, ios[taken], pieces + used,
					   span.count);
		used += span.count;
	}
	return rdmastor_submit(pipeline->volume->handle, requests, taken);
}

static int submit_queued(struct pipeline *pipeline)
{
	struct io **next = pipeline->queued;

	while (pipeline->queued_count) {
		int taken = submit_some(pipeline, next, pipeline->queued_count);

		if (taken < 0) {
			pipeline->busy -= pipeline->queued_count;
			pipeline->queued_count = 0;
			return fail_request(pipeline, *next, taken,
					    rdmastor_error());
		}
		next += taken;
		pipeline->queued_count -= (unsigned int)taken;
	}
	return 0;
}

void pipeline_queue(struct pipeline *pipeline, struct io *io, uint64_t offset,
		    size_t len)
{
	io->offset = offset;
	io->len = len;
	io->began = now();
	io->is_finished = false;
	pipeline->queued[pipeline->queued_count++] = io;
	pipeline->busy++;
}

int pipeline_submit(struct pipeline *pipeline, struct io *io, uint64_t offset,
		    size_t len)
{
	pipeline_queue(pipeline, io, offset, len);
	return submit_queued(pipeline);
}

/* NULL only after an interrupt, or if the queued ones cannot be submitted. */
static const struct rdmastor_completion *take_reaped(struct pipeline *pipeline)
{
	const struct rdmastor_completion *done;
	struct io *io;

	while (pipeline->taken == pipeline->reaped_count) {
		if (check_signals() || submit_queued(pipeline))
			return NULL;
		pipeline->taken = 0;
		pipeline->reaped_count = (unsigned int)rdmastor_reap(
			pipeline->volume->handle, pipeline->reaped, REAP_BATCH,
			NAP_MSEC);
	}
	done = &pipeline->reaped[pipeline->taken++];
	io = done->context;
	if (io) {
		io->is_finished = true;
		io->has_failed = done->status;
		pipeline->busy--;
	} else {
		pipeline->is_flushing = false;
	}
	return done;
}

struct io *pipeline_next(struct pipeline *pipeline)
{
	const struct rdmastor_completion *done = take_reaped(pipeline);
	struct io *io = done ? done->context : NULL;

	if (!io || (!done->status && done->length == io->len))
		return io;
	if (done->status)
		fail_request(pipeline, io, done->status, done->reason);
	else
		note_failure("%s has shrunk on the server",
			     pipeline->volume->path);
	return NULL;
}

struct io *pipeline_spare(struct pipeline *pipeline)
{
	unsigned int slot = 0;

	if (pipeline->busy == pipeline->pace.depth)
		return pipeline_next(pipeline);
	while (!pipeline->slots[slot].is_finished)
		slot++;
	return pipeline_slot(pipeline, slot);
}

int pipeline_drain(struct pipeline *pipeline)
{
	while (pipeline->busy)
		if (!pipeline_next(pipeline))
			return -1;
	return 0;
}

int pipeline_flush(struct pipeline *pipeline)
{
	const struct rdmastor_request flush = { .op = RDMASTOR_FLUSH };
	const struct rdmastor_completion *done;
	int err = rdmastor_submit(pipeline->volume->handle, &flush, 1);

	if (err < 0)
		return fail_request(pipeline, NULL, err, rdmastor_error());
	pipeline->is_flushing = true;
	done = take_reaped(pipeline);
	if (!done || !done->status)
		return done ? 0 : -1;
	return done->status == -ENODATA ?
		       WRITES_LOST :
		       fail_request(pipeline, NULL, done->status, done->reason);
}

bool pipeline_salvage(struct pipeline *pipeline)
{
	const struct rdmastor_completion *done = NULL;
	const bool was_flushing = pipeline->is_flushing;
	bool is_durable;

	pipeline->volume->stop_waiting(pipeline->volume->handle);
	defer_signals(false);
	while (pipeline->busy || pipeline->is_flushing)
		done = take_reaped(pipeline);
	is_durable = was_flushing ? done && !done->status :
				    !pipeline_flush(pipeline);
	resume_signals();
	return is_durable;
}
