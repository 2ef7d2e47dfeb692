/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A request's memory: pool pages, no two of which follow each other, like those
 * of a page cache. The FMR pool turns any part of it into keys. A benchmark may
 * instead have one plain buffer, like an application's.
 */
#ifndef UTIL_BUFFER_H
#define UTIL_BUFFER_H

#include "common/tool.h"

#define BUFFER_MAX_SIZE (4 * MIB)

struct buffer {
	void **pages;
	size_t count;
	/* The one page is the whole buffer. */
	bool is_plain;
};

int buffer_alloc(struct buffer *buffer, struct rdmastor *handle, size_t size);
int buffer_alloc_plain(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer, struct rdmastor *handle);
void buffer_span(const struct buffer *buffer, size_t offset, size_t len,
		 struct span *span);

#endif
