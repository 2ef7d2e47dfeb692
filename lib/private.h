/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What rdmastor-nfs and rdmastor-nvme use beside <rdmastor/io.h>. The symbols
 * are in the version RDMASTOR_PRIVATE, and change freely. lib/nfs/nfs.h and
 * lib/nvme/nvme.h have each protocol's.
 */
#ifndef LIB_PRIVATE_H
#define LIB_PRIVATE_H

#include "lib/base.h"

#define EXPORTED __attribute__((visibility("default")))

#define MAX_DEPTH 128
#define DEFAULT_TIMEOUT 60

struct address {
	char host[256];
	char port[6];
	/* The local address to connect from, or empty. */
	char source[64];
};

/* For a program whose user is waiting. They may be called in any thread. */
struct user_hooks {
	/* Asked now and then in a blocking call, which then gives -EINTR. */
	bool (*is_interrupted)(void);
	/* Explains a long pause. */
	void (*notify)(const char *text);
};

/* Pool pages, to which the FMR pool can give one key without a copy. */
int rdmastor_alloc_pages(struct rdmastor *handle, void **pages, size_t count);
void rdmastor_free_pages(struct rdmastor *handle, void *const *pages,
			 size_t count);

/*
 * Waits until every request can be reaped. After an interrupt it cancels those
 * that are slow.
 */
void rdmastor_drain(struct rdmastor *handle);

#endif
