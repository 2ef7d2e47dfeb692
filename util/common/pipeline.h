/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keeps many reads or writes of a handle under way, each with its own buffer.
 */
#ifndef UTIL_PIPELINE_H
#define UTIL_PIPELINE_H

#include "common/buffer.h"

#define REAP_BATCH 16
/* From a flush: the server may have lost writes since the last one. */
#define WRITES_LOST 1

struct io {
	struct buffer buffer;
	uint64_t offset;
	size_t len;
	double began;
	bool is_finished, has_failed;
};

/* A remote file or namespace. */
struct volume {
	struct rdmastor *handle;
	/* A file's, for messages. */
	const char *path;
	/*
	 * A namespace's, whose failed copy cannot be thrown away. It makes the
	 * requests end without a new connection.
	 */
	void (*stop_waiting)(struct rdmastor *handle);
};

struct pace {
	size_t block;
	/* At most the handle's. */
	unsigned int depth;
};

struct pipeline {
	struct volume *volume;
	struct pace pace;
	bool writes;
	/* The caller may set it, to spare a flush. */
	bool is_stable;
	/* And this, before the first request. */
	bool has_plain_buffers;
	/* Queued or submitted, and not finished. */
	unsigned int busy;
	bool is_flushing;
	struct io *queued[MAX_DEPTH];
	unsigned int queued_count;
	/* From the last reap, and of those passed on. */
	struct rdmastor_completion reaped[REAP_BATCH];
	unsigned int reaped_count, taken;
	struct io slots[MAX_DEPTH];
};

/* The pace is fitted to the volume. */
void pipeline_open(struct pipeline *pipeline, struct volume *volume,
		   struct pace pace, bool writes);
/* No write is left to land later, unless the server is lost or slow. */
void pipeline_close(struct pipeline *pipeline);
/* While none is busy. The buffers keep their bytes, and the pace stays. */
void pipeline_turn(struct pipeline *pipeline, struct volume *volume,
		   bool writes);

/* The request of that number, with a buffer. NULL once it has failed. */
struct io *pipeline_slot(struct pipeline *pipeline, unsigned int slot);
/* It is submitted with the others before the next wait, */
void pipeline_queue(struct pipeline *pipeline, struct io *io, uint64_t offset,
		    size_t len);
/* or with this one, at once. */
int pipeline_submit(struct pipeline *pipeline, struct io *io, uint64_t offset,
		    size_t len);
/* Waits for any of the busy ones to finish. NULL once it has failed. */
struct io *pipeline_next(struct pipeline *pipeline);
/* A request that is not busy, after a wait if need be. NULL on failure. */
struct io *pipeline_spare(struct pipeline *pipeline);
int pipeline_drain(struct pipeline *pipeline);
/* While none is busy. It may give WRITES_LOST. */
int pipeline_flush(struct pipeline *pipeline);
/*
 * After a failure, waits for a namespace's writes and flushes. Says whether all
 * that have not failed are durable.
 */
bool pipeline_salvage(struct pipeline *pipeline);

#endif
