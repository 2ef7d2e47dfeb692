/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Memory that keeps changing under its address, so that an MR cache which
 * misses a change moves the bytes of the old pages.
 */
#include <sys/mman.h>

#include "soak/soak.h"

#define PAGE ((size_t)getpagesize())
#define MAX_OFFSET 5000

void buffer_release(struct buffer *buffer)
{
	if (buffer->sharing)
		FT_SYS(munmap(buffer->base, buffer->capacity));
	else
		free(buffer->base);
	*buffer = (struct buffer){ 0 };
}

/* The old address is only a hint, as another thread may have taken it. */
static void replace(struct buffer *buffer, size_t capacity, uint64_t *random)
{
	void *hint = buffer->sharing ? buffer->base : NULL;
	size_t kind = draw(random, 7);

	buffer_release(buffer);
	if (kind >= 2)
		buffer->sharing = kind == 2 ? MAP_SHARED : MAP_PRIVATE;
	buffer->capacity = capacity;
	buffer->base = buffer->sharing ?
			       ft_map(hint, capacity, buffer->sharing) :
			       FT_NONNULL(malloc(capacity));
}

/* Resizes the pages at @from, or with MREMAP_FIXED moves them in. */
static void remap(struct buffer *buffer, void *from, size_t capacity, int flags)
{
	buffer->base = mremap(from, buffer->capacity, capacity,
			      MREMAP_MAYMOVE | flags, buffer->base);
	ft_expect(buffer->base != MAP_FAILED, "mremap: %s", strerror(errno));
	buffer->capacity = capacity;
}

static void discard_some(struct buffer *buffer, size_t pages, uint64_t *random)
{
	size_t first = draw(random, pages),
	       count = 1 + draw(random, pages - first);

	FT_SYS(madvise(buffer->base + first * PAGE, count * PAGE,
		       MADV_DONTNEED));
}

static bool disturb(struct buffer *buffer, size_t needed, uint64_t *random)
{
	size_t capacity = buffer->capacity, way = draw(random, 5);

	/* What is left alone gives the cache its hits. */
	if (needed <= capacity && draw(random, 2))
		return false;
	if (buffer->sharing != MAP_PRIVATE || !way)
		replace(buffer, MAX(capacity, needed), random);
	else if (needed > capacity || way == 1)
		remap(buffer, buffer->base, needed, 0);
	else if (way == 2)
		ft_map(buffer->base, capacity, MAP_PRIVATE | MAP_FIXED);
	else if (way == 3)
		remap(buffer, ft_map(NULL, capacity, MAP_PRIVATE), capacity,
		      MREMAP_FIXED);
	else
		discard_some(buffer, needed / PAGE, random);
	return true;
}

bool buffer_prepare(struct buffer *buffer, size_t size, uint64_t *random)
{
	size_t offset = FT_GUARD_SIZE + draw(random, MAX_OFFSET);
	size_t pages = (offset + size + FT_GUARD_SIZE) / PAGE + 1;
	bool disturbed = disturb(buffer, pages * PAGE, random);

	buffer->data = buffer->base + offset;
	buffer->size = size;
	ft_guard_set(buffer->data - FT_GUARD_SIZE);
	ft_guard_set(buffer->data + size);
	return disturbed;
}
