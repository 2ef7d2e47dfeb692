/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A request's memory: pool pages, no two of which follow each other, like those
 * of a page cache. The FMR pool turns any part of it into keys.
 */
#ifndef UTIL_BUFFER_H
#define UTIL_BUFFER_H

#include "common/link.h"

#define BUFFER_MAX_SIZE (4 * MIB)

struct buffer {
	void **pages;
	size_t count;
};

/* Some bytes of a buffer, or of any memory. */
struct span {
	size_t count;
	struct iovec pieces[FI_RDMASTOR_MAX_PIECES];
};

/* How a span is to be offered to the server. */
struct offer {
	uint64_t access;
	enum fi_rdmastor_way way;
	size_t max_chunks;
};

int buffer_alloc(struct buffer *buffer, struct fabric *fabric, size_t size);
void buffer_free(struct buffer *buffer, struct fabric *fabric);
void buffer_span(const struct buffer *buffer, size_t offset, size_t len,
		 struct span *span);

void span_set(struct span *span, void *bytes, size_t len);
size_t span_len(const struct span *span);
/* Drops the first @len bytes. */
void span_advance(struct span *span, size_t len);

/* Also returns -EAGAIN, without failing, while the pool is exhausted. */
int span_map(const struct span *span, struct fabric *fabric,
	     const struct offer *offer, struct fi_rdmastor_mapping **mapping);
/* Says why span_map() cannot succeed, once there is nothing to wait for. */
int fail_to_pin(void);
/* Kills the keys, if there are any, and clears *@mapping. */
void unmap(struct fabric *fabric, struct fi_rdmastor_mapping **mapping);

#endif
