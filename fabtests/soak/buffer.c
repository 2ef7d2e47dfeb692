/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "soak/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/program.h"
#include "soak/board.h"

#define MAX_OFFSET 5000

static size_t page_size(void)
{
	return (size_t)getpagesize();
}

static char *checked(const char *call, void *address)
{
	if (address == MAP_FAILED)
		ft_fail("%s: %s", call, strerror(errno));
	return address;
}

static char *map(void *address, size_t size, int flags)
{
	return checked("mmap", mmap(address, size, PROT_READ | PROT_WRITE,
				    MAP_ANONYMOUS | flags, -1, 0));
}

void buffer_release(struct buffer *buffer)
{
	if (!buffer->sharing)
		free(buffer->base);
	else if (munmap(buffer->base, buffer->capacity))
		ft_fail("munmap: %s", strerror(errno));
	*buffer = (struct buffer){ 0 };
}

/* The old address is only a hint, as another thread may have taken it. */
static void replace(struct buffer *buffer, size_t capacity, uint64_t *random)
{
	static const int kinds[] = { 0,		  0,	       MAP_SHARED,
				     MAP_PRIVATE, MAP_PRIVATE, MAP_PRIVATE,
				     MAP_PRIVATE };
	void *hint = buffer->sharing ? buffer->base : NULL;

	buffer_release(buffer);
	buffer->sharing = kinds[draw(random, FT_ARRAY_SIZE(kinds))];
	buffer->capacity = capacity;
	buffer->base = buffer->sharing ? map(hint, capacity, buffer->sharing) :
					 malloc(capacity);
	if (!buffer->base)
		ft_fail("out of memory");
}

static void resize(struct buffer *buffer, size_t capacity)
{
	buffer->base = checked("mremap", mremap(buffer->base, buffer->capacity,
						capacity, MREMAP_MAYMOVE));
	buffer->capacity = capacity;
}

static void move_other_pages_in(struct buffer *buffer)
{
	size_t size = buffer->capacity;

	checked("mremap", mremap(map(NULL, size, MAP_PRIVATE), size, size,
				 MREMAP_MAYMOVE | MREMAP_FIXED, buffer->base));
}

static void discard_some(struct buffer *buffer, size_t used, uint64_t *random)
{
	size_t pages = used / page_size(), first = draw(random, pages);
	size_t count = 1 + draw(random, pages - first);

	if (madvise(buffer->base + first * page_size(), count * page_size(),
		    MADV_DONTNEED))
		ft_fail("madvise: %s", strerror(errno));
}

static bool disturb(struct buffer *buffer, size_t needed, uint64_t *random)
{
	bool fits = needed <= buffer->capacity;
	size_t way = draw(random, 5);

	/* What is left alone gives the cache its hits. */
	if (fits && draw(random, 2))
		return false;
	if (buffer->sharing != MAP_PRIVATE || !way)
		replace(buffer, fits ? buffer->capacity : needed, random);
	else if (!fits || way == 1)
		resize(buffer, needed);
	else if (way == 2)
		map(buffer->base, buffer->capacity, MAP_PRIVATE | MAP_FIXED);
	else if (way == 3)
		move_other_pages_in(buffer);
	else
		discard_some(buffer, needed, random);
	return true;
}

bool buffer_prepare(struct buffer *buffer, size_t size, uint64_t *random)
{
	size_t offset = FT_GUARD_SIZE + draw(random, MAX_OFFSET);
	size_t pages = (offset + size + FT_GUARD_SIZE) / page_size() + 1;
	bool disturbed = disturb(buffer, pages * page_size(), random);

	buffer->data = buffer->base + offset;
	buffer->size = size;
	ft_guard_set(buffer->data - FT_GUARD_SIZE);
	ft_guard_set(buffer->data + size);
	return disturbed;
}

bool buffer_guards_intact(const struct buffer *buffer)
{
	return ft_guard_intact(buffer->data - FT_GUARD_SIZE) &&
	       ft_guard_intact(buffer->data + buffer->size);
}
