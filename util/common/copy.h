/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copies between a volume and a local file. */
#ifndef UTIL_COPY_H
#define UTIL_COPY_H

#include "common/pipeline.h"
#include "common/source.h"
#include "common/target.h"

struct copy {
	struct volume *volume;
	struct pace pace;
	uint64_t offset;
	/* An upload's may be SIZE_UNKNOWN, for all that the source has. */
	uint64_t length;

	/* How it went. Of an upload, so many bytes are durable, */
	uint64_t copied;
	/* and none beyond so many has been sent. */
	uint64_t touched;
	uint64_t rewritten;
	double seconds;
};

/* The range need not be aligned. The caller finishes the target. */
int download(struct copy *copy, struct target *target);
/* On success every byte is durable. */
int upload(struct copy *copy, struct source *source);
/* The same from the same range of @from, which has the same unit. */
int relay(struct copy *copy, struct volume *from);

#endif
