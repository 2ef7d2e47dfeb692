/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Keeps many reads or writes of a remote file or namespace under way. It asks
 * again for what a short one left out, and holds a request back while the FMR
 * pool is exhausted.
 */
#ifndef UTIL_PIPELINE_H
#define UTIL_PIPELINE_H

#include <sys/queue.h>

#include "common/buffer.h"

#define MAX_DEPTH 128
/* From sync(): the server may have lost writes since the last one. */
#define WRITES_LOST 1

struct io {
	/* Less than MAX_DEPTH. */
	unsigned int slot;
	struct buffer buffer;
	bool is_write;
	uint64_t offset;
	size_t len;
	size_t done;
	double began;
	bool is_finished;
	STAILQ_ENTRY(io) waiting;
};

/* What a protocol does for a pipeline. */
struct volume {
	struct fabric *fabric;
	/* The largest requests. */
	size_t max_read, max_write;
	/* What offsets and lengths are multiples of. */
	size_t unit;

	/*
	 * Asks for the bytes of @io that are not done, or for the first of
	 * them. It may return -EAGAIN as span_map() does.
	 */
	int (*start)(struct volume *volume, struct io *io);
	/* Waits for any answer, and adds to that request's done bytes. */
	int (*reap)(struct volume *volume, struct io **io);
	/* Makes the writes durable. None is under way. */
	int (*sync)(struct volume *volume);
	/*
	 * After a failure, waits for the writes under way and syncs, without
	 * connecting again. Says whether all that is done is durable. It is
	 * NULL where the writes of a failed copy are thrown away.
	 */
	bool (*salvage)(struct volume *volume);
	/* Gives up what is under way, and takes the buffers back. */
	void (*abandon)(struct volume *volume);
};

struct pace {
	size_t block;
	unsigned int depth;
};

struct pipeline {
	struct volume *volume;
	struct pace pace;
	bool writes;
	/* Submitted and not finished; and of those, with the server. */
	unsigned int busy, started;
	STAILQ_HEAD(, io) waiting;
	struct io slots[MAX_DEPTH];
};

/* The pace is fitted to the volume. */
void pipeline_open(struct pipeline *pipeline, struct volume *volume,
		   struct pace pace, bool writes);
void pipeline_close(struct pipeline *pipeline);
/* While none is busy. The buffers keep their bytes, and the pace stays. */
void pipeline_turn(struct pipeline *pipeline, struct volume *volume,
		   bool writes);

/* The request of that number, with a buffer. NULL once it has failed. */
struct io *pipeline_slot(struct pipeline *pipeline, unsigned int slot);
int pipeline_submit(struct pipeline *pipeline, struct io *io, uint64_t offset,
		    size_t len);
/* Waits for any of the busy ones to finish. NULL once it has failed. */
struct io *pipeline_next(struct pipeline *pipeline);
/* A request that is not busy, after a wait if need be. NULL on failure. */
struct io *pipeline_spare(struct pipeline *pipeline);
int pipeline_drain(struct pipeline *pipeline);

#endif
