/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* mremap() for a range that the monitor has split into several mappings. */
#ifndef RS_MR_REMAP_H
#define RS_MR_REMAP_H

#include <stddef.h>

/* A call of mremap(), and the function that it was meant for. */
struct rs_remap {
	void *(*mremap)(void *from, size_t old_len, size_t new_len, int flags,
			...);
	char *from;
	size_t old_len, new_len;
	int flags;
	char *to;
};

/* Makes the call, and returns as mremap() does. */
void *rs_remap(struct rs_remap call);

#endif
