/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Redirects calls of a few functions, in the global offset table (GOT) of every
 * loaded object. It changes no instruction, and is never undone.
 */
#ifndef RS_MR_GOT_H
#define RS_MR_GOT_H

#include <stdatomic.h>

#include "base/util.h"

/* How many different functions the slots of one symbol may have held. */
#define RS_GOT_CHAINS 4

/*
 * The slots of one symbol may hold libc's function, or other libraries' hooks.
 * So there is a copy of our hook for each, and hooks[i] calls next[i].
 */
struct rs_got_symbol {
	const char *name;
	void *hooks[RS_GOT_CHAINS];
	void *_Atomic next[RS_GOT_CHAINS];
	/* What a slot that has not been bound yet would get. */
	void *_Atomic definition;
	atomic_bool next_is_kept[RS_GOT_CHAINS];
};

struct rs_got {
	struct rs_got_symbol *symbols;
	size_t symbol_count;
	/* The count of loads and unloads at the last successful patch. */
	uint64_t generation;
	struct rs_got_slot *slots;
	size_t slot_count;
};

/*
 * These two wait for any dlopen() that is under way, constructors and all, so
 * the caller holds no lock. They come before and after rs_got_patch().
 */
void rs_got_resolve(struct rs_got *got);
void rs_got_keep_chained(struct rs_got *got);

/* The rest must not run concurrently with each other, or with fork(). */

uint64_t rs_got_generation(void);

/*
 * @generation was read before rs_got_resolve(). Fails with -EAGAIN if it has
 * changed, since the loader may then be relocating an object.
 */
int rs_got_patch(struct rs_got *got, uint64_t generation);

/* Whether no object has come or gone since, and each slot is still ours. */
bool rs_got_is_intact(struct rs_got *got);

#endif
