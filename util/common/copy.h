/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies between a volume and a local file, and adds to the progress line. */
#ifndef UTIL_COPY_H
#define UTIL_COPY_H

#include "common/pipeline.h"
#include "common/source.h"
#include "common/target.h"

struct extent {
	uint64_t from, to;
};

struct copy {
	struct volume *volume;
	struct pace pace;
	uint64_t offset;
	/* An upload's may be SIZE_UNKNOWN, for all that the source has. */
	uint64_t length;
	/*
	 * For a download to a sparse target, and a relay to an empty file:
	 * moves
	 * *@from past a hole, and says where the data there ends.
	 */
	int (*find_data)(struct copy *copy, uint64_t *from, uint64_t *to);
	/* An upload leaves the source's holes out, and so maybe its end too. */
	bool skips_holes;
	/* Where it has then found data, in order. The caller frees them. */
	struct extent *extents;
	size_t extent_count;

	/* How it went. Of an upload, so many bytes are durable, */
	uint64_t copied;
	/* and none beyond so many has been sent. */
	uint64_t touched;
	uint64_t rewritten;
};

/* The range need not be aligned. The caller finishes the target. */
int download(struct copy *copy, struct target *target);
/* On success every byte is durable. */
int upload(struct copy *copy, struct source *source);
/* The same from the same range of @from, which has the same unit. */
int relay(struct copy *copy, struct volume *from);

#endif
