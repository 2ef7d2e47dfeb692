/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int by_falling_address(const void *first, const void *second)
{
	uintptr_t a = (uintptr_t) * (void *const *)first;
	uintptr_t b = (uintptr_t) * (void *const *)second;

	return (a < b) - (a > b);
}

int buffer_alloc(struct buffer *buffer, struct fabric *fabric, size_t size)
{
	size_t count = howmany(size, (size_t)getpagesize());
	void **pages = allocate(count, sizeof(*pages));

	if (!pages ||
	    fabric->pools->alloc_pages(fabric->domain, pages, count)) {
		free(pages);
		return fail("out of memory");
	}
	qsort(pages, count, sizeof(*pages), by_falling_address);
	*buffer = (struct buffer){ pages, count };
	return 0;
}

void buffer_free(struct buffer *buffer, struct fabric *fabric)
{
	fabric->pools->free_pages(fabric->domain, buffer->pages, buffer->count);
	free(buffer->pages);
}

void buffer_span(const struct buffer *buffer, size_t offset, size_t len,
		 struct span *span)
{
	size_t page_size = (size_t)getpagesize(), skip = offset % page_size;
	void *const *page = buffer->pages + offset / page_size;

	for (span->count = 0; len; page++, skip = 0) {
		size_t piece = MIN(len, page_size - skip);

		span->pieces[span->count++] =
			(struct iovec){ (char *)*page + skip, piece };
		len -= piece;
	}
}

void span_set(struct span *span, void *bytes, size_t len)
{
	span->count = 1;
	span->pieces[0] = (struct iovec){ bytes, len };
}

size_t span_len(const struct span *span)
{
	size_t len = 0;

	for (size_t i = 0; i < span->count; i++)
		len += span->pieces[i].iov_len;
	return len;
}

void span_advance(struct span *span, size_t len)
{
	struct iovec *pieces = span->pieces;
	size_t gone = 0;

	while (gone < span->count && len >= pieces[gone].iov_len)
		len -= pieces[gone++].iov_len;
	span->count -= gone;
	memmove(pieces, pieces + gone, span->count * sizeof(*pieces));
	if (span->count)
		pieces[0] = (struct iovec){ (char *)pieces[0].iov_base + len,
					    pieces[0].iov_len - len };
}

int span_map(const struct span *span, struct fabric *fabric,
	     const struct offer *offer, struct fi_rdmastor_mapping **mapping)
{
	const struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = span->pieces,
		.piece_count = span->count,
		.access = offer->access,
		.max_chunks = offer->max_chunks,
		.way = offer->way,
	};
	int err = fabric->pools->map(fabric->domain, &attr, mapping);

	if (!err || err == -FI_EAGAIN)
		return err;
	return err == -FI_ENOMEM ?
		       fail_to_pin() :
		       fail("cannot map a buffer: %s", fi_strerror(-err));
}

int fail_to_pin(void)
{
	return fail(
		"cannot pin a buffer: lower --block, or raise the lock limit with \"ulimit -l\"");
}

void unmap(struct fabric *fabric, struct fi_rdmastor_mapping **mapping)
{
	if (*mapping)
		fabric->pools->release(*mapping);
	*mapping = NULL;
}
