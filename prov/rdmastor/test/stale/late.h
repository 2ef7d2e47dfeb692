/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A library for the tests to load once the monitor runs. */
#ifndef RS_STALE_LATE_H
#define RS_STALE_LATE_H

#include <stddef.h>

/* Names a socket. The constructor sends a byte there, and waits for one. */
#define LATE_SOCKET "RS_TEST_LATE_SOCKET"

/* Its symbol "late". The calls go through the library's own GOT. */
struct late {
	int (*advise)(void *addr, size_t len, int advice);
	void *(*resize)(void *addr, size_t old_len, size_t new_len);
};

#endif
