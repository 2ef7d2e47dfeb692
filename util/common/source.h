/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The local side of an upload. A server may lose writes until they are synced,
 * so a source can go back to its mark. What comes from a pipe is kept until
 * then in an unnamed temporary file.
 */
#ifndef UTIL_SOURCE_H
#define UTIL_SOURCE_H

#include <sys/stat.h>

#include "common/tool.h"

#define SIZE_UNKNOWN UINT64_MAX

struct source {
	const char *name;
	int fd;
	bool is_input;
	struct stat status;
	/* What there is to read in all, or SIZE_UNKNOWN. */
	uint64_t size;
	/* Offsets in the file, or for a pipe in the spool. */
	off_t mark, position;
	/* -1 unless it is a pipe. */
	int spool;
	off_t spooled;
	bool has_ended;
};

/* "-" is standard input. Close it even if this fails. */
int source_open(struct source *source, const char *path);
/* The same for a regular file in @folder. @path is for messages. */
int source_open_at(struct source *source, int folder, const char *name,
		   bool follows, const char *path);
void source_close(struct source *source);

/* Reads a pipe to learn its size, which may stay unknown if above @limit. */
int source_measure(struct source *source, uint64_t limit);
bool source_is_sparse(const struct source *source);
/*
 * Moves past a hole, if it stands in one, and gives the length of that. *@data
 * is then how much follows before the next.
 */
uint64_t source_skip_hole(struct source *source, uint64_t *data);
/* Fills @span unless the source ends. Returns the length, or -1. */
ssize_t source_read(struct source *source, const struct span *span);
void source_mark(struct source *source);
void source_rewind(struct source *source);
/* Fails if somebody has written to the file since it was opened. */
int source_check(const struct source *source);

#endif
