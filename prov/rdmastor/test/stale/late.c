/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "late.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

static int advise(void *addr, size_t len, int advice)
{
	return madvise(addr, len, advice);
}

static void *resize(void *addr, size_t old_len, size_t new_len)
{
	return mremap(addr, old_len, new_len, MREMAP_MAYMOVE);
}

__attribute__((visibility("default")))
const struct late late = { advise, resize };

__attribute__((constructor)) static void dawdle(void)
{
	const char *name = getenv(LATE_SOCKET);
	int fd = name ? (int)strtol(name, NULL, 10) : -1;
	char byte = 0;

	if (name && send(fd, &byte, 1, 0) == 1)
		recv(fd, &byte, 1, 0);
}
