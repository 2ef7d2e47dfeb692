/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/pipeline.h"

void pipeline_open(struct pipeline *pipeline, struct volume *volume,
		   struct pace pace, bool writes)
{
	size_t block = MIN(pace.block,
			   writes ? volume->max_write : volume->max_read);

	pace.block = MAX(block - block % volume->unit, volume->unit);
	*pipeline = (struct pipeline){ .volume = volume,
				       .pace = pace,
				       .writes = writes };
	STAILQ_INIT(&pipeline->waiting);
	for (unsigned int i = 0; i < pace.depth; i++)
		pipeline->slots[i] = (struct io){ .slot = i,
						  .is_finished = true };
}

void pipeline_close(struct pipeline *pipeline)
{
	struct volume *volume = pipeline->volume;

	if (pipeline->busy)
		volume->abandon(volume);
	for (unsigned int i = 0; i < pipeline->pace.depth; i++)
		buffer_free(&pipeline->slots[i].buffer, volume->fabric);
}

void pipeline_turn(struct pipeline *pipeline, struct volume *volume,
		   bool writes)
{
	pipeline->volume = volume;
	pipeline->writes = writes;
}

struct io *pipeline_slot(struct pipeline *pipeline, unsigned int slot)
{
	struct io *io = &pipeline->slots[slot];

	if (!io->buffer.pages &&
	    buffer_alloc(&io->buffer, pipeline->volume->fabric,
			 pipeline->pace.block))
		return NULL;
	return io;
}

static int start_waiting(struct pipeline *pipeline)
{
	struct io *io;

	while ((io = STAILQ_FIRST(&pipeline->waiting))) {
		int err = pipeline->volume->start(pipeline->volume, io);

		if (err == -EAGAIN)
			return pipeline->started ? 0 : fail_to_pin();
		if (err)
			return err;
		STAILQ_REMOVE_HEAD(&pipeline->waiting, waiting);
		pipeline->started++;
	}
	return 0;
}

int pipeline_submit(struct pipeline *pipeline, struct io *io, uint64_t offset,
		    size_t len)
{
	io->is_write = pipeline->writes;
	io->offset = offset;
	io->len = len;
	io->done = 0;
	io->began = now();
	io->is_finished = false;
	STAILQ_INSERT_TAIL(&pipeline->waiting, io, waiting);
	pipeline->busy++;
	return start_waiting(pipeline);
}

struct io *pipeline_next(struct pipeline *pipeline)
{
	struct io *io;

	for (;;) {
		if (start_waiting(pipeline) ||
		    pipeline->volume->reap(pipeline->volume, &io))
			return NULL;
		pipeline->started--;
		if (io->done == io->len)
			break;
		STAILQ_INSERT_HEAD(&pipeline->waiting, io, waiting);
	}
	io->is_finished = true;
	pipeline->busy--;
	return io;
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
