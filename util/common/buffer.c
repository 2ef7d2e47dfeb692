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

int buffer_alloc(struct buffer *buffer, struct rdmastor *handle, size_t size)
{
	size_t count = howmany(size, (size_t)getpagesize());
	void **pages = allocate(count, sizeof(*pages));

	if (!pages || rdmastor_alloc_pages(handle, pages, count)) {
		free(pages);
		return fail("out of memory");
	}
	qsort(pages, count, sizeof(*pages), by_falling_address);
	*buffer = (struct buffer){ pages, count, false };
	return 0;
}

int buffer_alloc_plain(struct buffer *buffer, size_t size)
{
	const size_t page_size = (size_t)getpagesize();
	void **whole = allocate(1, sizeof(*whole));

	if (!whole ||
	    !(*whole = aligned_alloc(page_size, roundup(size, page_size)))) {
		free(whole);
		return fail("out of memory");
	}
	*buffer = (struct buffer){ whole, 1, true };
	return 0;
}

void buffer_free(struct buffer *buffer, struct rdmastor *handle)
{
	if (buffer->is_plain)
		free(*buffer->pages);
	else
		rdmastor_free_pages(handle, buffer->pages, buffer->count);
	free(buffer->pages);
}

void buffer_span(const struct buffer *buffer, size_t offset, size_t len,
		 struct span *span)
{
	size_t page_size = buffer->is_plain ? SIZE_MAX : (size_t)getpagesize();
	size_t skip = offset % page_size;
	void *const *page = buffer->pages + offset / page_size;

	for (span->count = 0; len; page++, skip = 0) {
		size_t piece = MIN(len, page_size - skip);

		span->pieces[span->count++] =
			(struct iovec){ (char *)*page + skip, piece };
		len -= piece;
	}
}
