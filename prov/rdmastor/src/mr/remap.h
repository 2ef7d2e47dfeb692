/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* mremap() for a range that the monitor has split into several VMAs. */
#ifndef RS_MR_REMAP_H
#define RS_MR_REMAP_H

#include <stdatomic.h>
#include <stddef.h>

/*
 * Starting a watch can split a VMA, so it must not overlap rs_remap(). Each
 * side counts itself in and then looks at the other: a watcher gives up, and
 * rs_remap() waits.
 */
extern struct rs_remap_gate {
	atomic_uint watchers, remaps;
} rs_remap_gate;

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
