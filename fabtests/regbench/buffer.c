/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "regbench/buffer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/program.h"

size_t buffer_page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

char *buffer_map(size_t size)
{
	size_t page_size = buffer_page_size();
	/* The page left inaccessible keeps the next mapping from joining it. */
	char *buffer = mmap(NULL, size + page_size, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffer == MAP_FAILED ||
	    mprotect(buffer, size, PROT_READ | PROT_WRITE))
		ft_fail("cannot map %zu bytes: %s", size, strerror(errno));
	/* This fails only where there are no huge pages to avoid. */
	madvise(buffer, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += page_size)
		buffer[at] = 1;
	return buffer;
}

void buffer_unmap(char *buffer, size_t size)
{
	munmap(buffer, size + buffer_page_size());
}
