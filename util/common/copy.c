/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/copy.h"

#include <inttypes.h>

#include "common/progress.h"

/* Between syncs. It bounds what is written again, and a pipe's spool. */
#define FILE_STRETCH (1024 * MIB)
#define PIPE_STRETCH (64 * MIB)
#define MAX_REWRITES 8

/* Passes on the part of @io that is inside the range. */
static int deliver(struct copy *copy, const struct io *io,
		   struct target *target)
{
	size_t skip = (size_t)(copy->offset + copy->copied - io->offset);
	size_t len = (size_t)MIN(io->len - skip, copy->length - copy->copied);
	struct span span;

	buffer_span(&io->buffer, skip, len, &span);
	copy->copied += len;
	progress_show(copy->copied);
	return target_write(target, &span);
}

/* The slots are a ring, so that even a pipe gets its bytes in order. */
static int read_in_order(struct copy *copy, struct pipeline *pipeline,
			 struct target *target)
{
	const size_t unit = copy->volume->unit;
	const uint64_t end = roundup(copy->offset + copy->length, unit);
	const unsigned int depth = pipeline->pace.depth;
	uint64_t next = copy->offset - copy->offset % unit;
	unsigned int oldest = 0, held = 0;

	while (copy->copied < copy->length) {
		struct io *io = &pipeline->slots[oldest];

		if (held < depth && next < end) {
			size_t len = (size_t)MIN(pipeline->pace.block,
						 end - next);

			io = pipeline_slot(pipeline, (oldest + held++) % depth);
			if (!io || pipeline_submit(pipeline, io, next, len))
				return -1;
			next += len;
		} else if (io->is_finished) {
			if (deliver(copy, io, target))
				return -1;
			oldest = oldest + 1 < depth ? oldest + 1 : 0;
			held--;
		} else if (!pipeline_next(pipeline)) {
			return -1;
		}
	}
	return 0;
}

int download(struct copy *copy, struct target *target)
{
	struct pipeline pipeline;
	int err;

	pipeline_open(&pipeline, copy->volume, copy->pace, false);
	progress_begin(copy->length);
	err = read_in_order(copy, &pipeline, target);
	copy->seconds = progress_end();
	pipeline_close(&pipeline);
	return err;
}

/* Writes up to @stretch bytes, and says in *@sent how many there were. */
static int write_stretch(struct copy *copy, struct pipeline *pipeline,
			 struct source *source, uint64_t stretch,
			 uint64_t *sent)
{
	struct span span;

	for (*sent = 0; *sent < stretch;) {
		struct io *io = pipeline_spare(pipeline);
		size_t wanted = (size_t)MIN(pipeline->pace.block,
					    stretch - *sent);
		uint64_t at = copy->copied + *sent;
		ssize_t len;

		if (!io)
			return -1;
		buffer_span(&io->buffer, 0, wanted, &span);
		len = source_read(source, &span);
		if (len < 0)
			return -1;
		if ((size_t)len < wanted && copy->length != SIZE_UNKNOWN)
			return fail("%s ended after %" PRIu64 " of %" PRIu64
				    " bytes",
				    source->name, at + (size_t)len,
				    copy->length);
		if (!len)
			break;
		copy->touched = MAX(copy->touched, at + (size_t)len);
		if (pipeline_submit(pipeline, io, copy->offset + at,
				    (size_t)len))
			return -1;
		*sent += (size_t)len;
		progress_show(at);
	}
	return pipeline_drain(pipeline);
}

/* Counts the @sent bytes as copied, or as rewritten if it gives WRITES_LOST. */
static int sync_stretch(struct copy *copy, uint64_t sent,
			unsigned int *rewrites)
{
	int result = copy->volume->sync(copy->volume);

	if (!result) {
		*rewrites = 0;
		copy->copied += sent;
	} else if (result == WRITES_LOST) {
		if (++*rewrites > MAX_REWRITES)
			return fail("%s keeps losing what is written to it",
				    copy->volume->fabric->name);
		copy->rewritten += sent;
	}
	return result;
}

/* Counts what a failed stretch has got to the disk, up to its first gap. */
static void salvage(struct copy *copy, struct pipeline *pipeline, uint64_t sent)
{
	uint64_t end = copy->copied + sent;

	if (!copy->volume->salvage || !copy->volume->salvage(copy->volume))
		return;
	for (unsigned int i = 0; i < pipeline->pace.depth; i++) {
		const struct io *io = &pipeline->slots[i];

		if (io->done < io->len)
			end = MIN(end, io->offset + io->done - copy->offset);
	}
	copy->copied = end;
}

static int write_all(struct copy *copy, struct pipeline *pipeline,
		     struct source *source)
{
	uint64_t stretch = source->spool < 0 ? FILE_STRETCH : PIPE_STRETCH;
	unsigned int rewrites = 0;
	uint64_t sent;

	stretch -= stretch % pipeline->pace.block;
	for (;;) {
		int result = write_stretch(
			copy, pipeline, source,
			MIN(stretch, copy->length - copy->copied), &sent);

		if (result)
			salvage(copy, pipeline, sent);
		if (result || !sent)
			return result;
		result = sync_stretch(copy, sent, &rewrites);
		if (result < 0)
			return result;
		if (result == WRITES_LOST)
			source_rewind(source);
		else
			source_mark(source);
	}
}

int upload(struct copy *copy, struct source *source)
{
	struct pipeline pipeline;
	int err;

	pipeline_open(&pipeline, copy->volume, copy->pace, true);
	progress_begin(copy->length);
	err = write_all(copy, &pipeline, source);
	copy->seconds = progress_end();
	pipeline_close(&pipeline);
	return err ? err : source_check(source);
}

/*
 * Reads into all buffers, and then writes them all. The two must not overlap:
 * the volumes share a connection, and each assumes that any reply is its own.
 */
static int relay_stretch(struct copy *copy, struct pipeline *pipeline,
			 struct volume *from, uint64_t stretch)
{
	uint64_t at = copy->offset + copy->copied;
	const uint64_t end = at + stretch;

	while (at < end) {
		unsigned int count = 0;

		pipeline_turn(pipeline, from, false);
		while (count < pipeline->pace.depth && at < end) {
			struct io *io = pipeline_slot(pipeline, count++);
			size_t len = (size_t)MIN(pipeline->pace.block,
						 end - at);

			if (!io || pipeline_submit(pipeline, io, at, len))
				return -1;
			at += len;
		}
		if (pipeline_drain(pipeline))
			return -1;

		pipeline_turn(pipeline, copy->volume, true);
		copy->touched = MAX(copy->touched, at - copy->offset);
		for (struct io *io = pipeline->slots; count--; io++)
			if (pipeline_submit(pipeline, io, io->offset, io->len))
				return -1;
		if (pipeline_drain(pipeline))
			return -1;
		progress_show(at - copy->offset);
	}
	return 0;
}

int relay(struct copy *copy, struct volume *from)
{
	const struct pace pace = { MIN(copy->pace.block, from->max_read),
				   copy->pace.depth };
	unsigned int rewrites = 0;
	struct pipeline pipeline;
	bool failed = false;

	pipeline_open(&pipeline, copy->volume, pace, true);
	progress_begin(copy->length);
	while (!failed && copy->copied < copy->length) {
		uint64_t stretch = MIN(FILE_STRETCH,
				       copy->length - copy->copied);

		failed = relay_stretch(copy, &pipeline, from, stretch) ||
			 sync_stretch(copy, stretch, &rewrites) < 0;
	}
	copy->seconds = progress_end();
	pipeline_close(&pipeline);
	return failed ? -1 : 0;
}
