/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/copy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/progress.h"

/* Between flushes. It bounds what is written again, and a pipe's spool. */
#define FILE_STRETCH (1024 * MIB)
#define PIPE_STRETCH (64 * MIB)
#define MAX_REWRITES 8

/* A small copy needs no more than its own length of buffers. */
static void open_pipeline(struct pipeline *pipeline, const struct copy *copy,
			  struct pace pace, bool writes)
{
	const size_t unit = rdmastor_get_info(copy->volume->handle)->block_size;

	if (copy->length < pace.block)
		pace.block = roundup((size_t)copy->length + !copy->length,
				     unit);
	pipeline_open(pipeline, copy->volume, pace, writes);
}

/* What lies before @offset and has not been read is a hole. */
static void skip_to(struct copy *copy, struct target *target, uint64_t offset)
{
	const uint64_t len = offset - MIN(offset, copy->offset + copy->copied);

	target_skip(target, len);
	copy->copied += len;
	progress_add(len);
}

/* Passes on the part of @io that is inside the range. */
static int deliver(struct copy *copy, const struct io *io,
		   struct target *target)
{
	struct span span;
	size_t skip, len;

	skip_to(copy, target, io->offset);
	skip = (size_t)(copy->offset + copy->copied - io->offset);
	len = (size_t)MIN(io->len - skip, copy->length - copy->copied);
	buffer_span(&io->buffer, skip, len, &span);
	copy->copied += len;
	progress_add(len);
	return target_write(target, &span);
}

/* The slots are a ring, so that even a pipe gets its bytes in order. */
static int read_in_order(struct copy *copy, struct pipeline *pipeline,
			 struct target *target)
{
	const size_t unit = rdmastor_get_info(copy->volume->handle)->block_size;
	const uint64_t end = roundup(copy->offset + copy->length, unit);
	const unsigned int depth = pipeline->pace.depth;
	uint64_t next = copy->length ? copy->offset - copy->offset % unit : end;
	uint64_t data_end = copy->find_data ? next : end;
	unsigned int oldest = 0, held = 0;

	while (held || next < end) {
		struct io *io = &pipeline->slots[oldest];

		if (copy->find_data && next == data_end && next < end) {
			if (copy->find_data(copy, &next, &data_end))
				return -1;
		} else if (held < depth && next < end) {
			size_t len = (size_t)MIN(pipeline->pace.block,
						 data_end - next);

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
	skip_to(copy, target, copy->offset + copy->length);
	return 0;
}

int download(struct copy *copy, struct target *target)
{
	struct pipeline pipeline;
	int err;

	open_pipeline(&pipeline, copy, copy->pace, false);
	err = read_in_order(copy, &pipeline, target);
	pipeline_close(&pipeline);
	return err;
}

/* Gives how many bytes it has submitted: up to @wanted, and 0 at the end. */
static ssize_t write_block(struct copy *copy, struct pipeline *pipeline,
			   struct source *source, uint64_t at, size_t wanted)
{
	struct io *io = pipeline_spare(pipeline);
	struct span span;
	ssize_t len;

	if (!io)
		return -1;
	buffer_span(&io->buffer, 0, wanted, &span);
	len = source_read(source, &span);
	if (len >= 0 && (size_t)len < wanted && copy->length != SIZE_UNKNOWN)
		return fail("%s ended after %" PRIu64 " of %" PRIu64 " bytes",
			    source->name, at + (size_t)len, copy->length);
	if (len <= 0)
		return len;
	copy->touched = MAX(copy->touched, at + (size_t)len);
	progress_add((size_t)len);
	return pipeline_submit(pipeline, io, copy->offset + at, (size_t)len) ?
		       -1 :
		       len;
}

/* One that a later stretch meets again is known already. */
static int note_extent(struct copy *copy, uint64_t from, uint64_t len)
{
	const size_t count = copy->extent_count;
	struct extent *more = copy->extents;

	if (count && from + len <= more[count - 1].to)
		return 0;
	if (powerof2(count))
		more = reallocarray(more, 2 * count + 1, sizeof(*more));
	if (!more)
		return fail("out of memory");
	copy->extents = more;
	more[copy->extent_count++] = (struct extent){ from, from + len };
	return 0;
}

/* Writes up to @stretch bytes. *@sent is how many, with the holes among them.
 */
static int write_stretch(struct copy *copy, struct pipeline *pipeline,
			 struct source *source, uint64_t stretch,
			 uint64_t *sent)
{
	const uint64_t left = copy->length - copy->copied;
	uint64_t data = copy->skips_holes ? 0 : left;
	ssize_t len = 1;

	for (*sent = 0; len && stretch && *sent < left;) {
		if (!data) {
			const uint64_t hole = source_skip_hole(source, &data);

			progress_add(hole);
			*sent += hole;
			if (data &&
			    note_extent(copy, copy->copied + *sent, data))
				return -1;
			continue;
		}
		len = write_block(copy, pipeline, source, copy->copied + *sent,
				  MIN(pipeline->pace.block,
				      MIN(stretch, data)));
		if (len < 0)
			return -1;
		*sent += (size_t)len;
		stretch -= (size_t)len;
		data -= (size_t)len;
	}
	return pipeline_drain(pipeline);
}

/* Counts the @sent bytes as copied, or as rewritten if it gives WRITES_LOST. */
static int sync_stretch(struct copy *copy, struct pipeline *pipeline,
			uint64_t sent, unsigned int *rewrites)
{
	int result = pipeline->is_stable ? 0 : pipeline_flush(pipeline);

	if (!result) {
		*rewrites = 0;
		copy->copied += sent;
	} else if (result == WRITES_LOST) {
		if (++*rewrites > MAX_REWRITES)
			return fail(
				"the server keeps losing what is written to it");
		copy->rewritten += sent;
		progress_expect(sent, 0);
	}
	return result;
}

/* Counts what a failed stretch has got to the disk, up to its first gap. */
static void salvage(struct copy *copy, struct pipeline *pipeline, uint64_t sent)
{
	uint64_t end = copy->copied + sent;

	if (!copy->volume->stop_waiting || !pipeline_salvage(pipeline))
		return;
	for (unsigned int i = 0; i < pipeline->pace.depth; i++) {
		const struct io *io = &pipeline->slots[i];

		if (io->has_failed)
			end = MIN(end, io->offset - copy->offset);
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
		int result = write_stretch(copy, pipeline, source, stretch,
					   &sent);

		if (result)
			salvage(copy, pipeline, sent);
		if (result || !sent)
			return result;
		result = sync_stretch(copy, pipeline, sent, &rewrites);
		if (pipeline->is_flushing)
			salvage(copy, pipeline, sent);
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

	open_pipeline(&pipeline, copy, copy->pace, true);
	/* A file of one request is made durable in one round trip. */
	pipeline.is_stable = copy->volume->path &&
			     copy->length <= pipeline.pace.block;
	err = write_all(copy, &pipeline, source);
	pipeline_close(&pipeline);
	return err ? err : source_check(source);
}

/* Reads into the buffers from *@at on, and gives how many it has filled. */
static int read_round(struct copy *copy, struct pipeline *pipeline,
		      uint64_t *at)
{
	const uint64_t end = copy->offset + copy->length;
	unsigned int count = 0;

	while (count < pipeline->pace.depth && *at < end) {
		uint64_t data_end = end;
		struct io *io;

		if (copy->find_data && copy->find_data(copy, at, &data_end))
			return -1;
		if (*at == end)
			break;
		io = pipeline_slot(pipeline, count++);
		if (!io)
			return -1;
		pipeline_queue(pipeline, io, *at,
			       MIN(pipeline->pace.block, data_end - *at));
		*at += io->len;
	}
	return pipeline_drain(pipeline) ? -1 : (int)count;
}

/* Reads and writes by turns. *@sent is how much, with the holes in it. */
static int relay_stretch(struct copy *copy, struct pipeline *pipeline,
			 struct volume *from, uint64_t *sent)
{
	const uint64_t start = copy->offset + copy->copied;
	uint64_t at = start, moved = 0;

	while (moved < FILE_STRETCH && at < copy->offset + copy->length) {
		const uint64_t before = at;
		int count;

		pipeline_turn(pipeline, from, false);
		count = read_round(copy, pipeline, &at);
		if (count < 0)
			return -1;
		pipeline_turn(pipeline, copy->volume, true);
		copy->touched = MAX(copy->touched, at - copy->offset);
		for (struct io *io = pipeline->slots; count--; io++) {
			pipeline_queue(pipeline, io, io->offset, io->len);
			moved += io->len;
		}
		if (pipeline_drain(pipeline))
			return -1;
		progress_add(at - before);
	}
	*sent = at - start;
	return 0;
}

int relay(struct copy *copy, struct volume *from)
{
	const struct pace pace = {
		MIN(copy->pace.block,
		    rdmastor_get_info(from->handle)->max_read),
		copy->pace.depth
	};
	unsigned int rewrites = 0;
	struct pipeline pipeline;
	bool failed = false;

	open_pipeline(&pipeline, copy, pace, true);
	while (!failed && copy->copied < copy->length) {
		uint64_t sent;

		failed = relay_stretch(copy, &pipeline, from, &sent) ||
			 sync_stretch(copy, &pipeline, sent, &rewrites) < 0;
	}
	pipeline_close(&pipeline);
	return failed ? -1 : 0;
}
