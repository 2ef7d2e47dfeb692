/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The ways in which Linux can put new pages at an old address. */
#ifndef RS_STALE_WAYS_H
#define RS_STALE_WAYS_H

#include <pthread.h>

#include "stale/host.h"

/* Large enough for a rendezvous. */
#define PLACE_LEN (64 * KIB)

struct place {
	/* PLACE_LEN bytes, which start on a page. */
	char *buf;
	/* The rest belongs to the place's kind. */
	char *base;
	void *neighbour;
	int fd;
	pthread_t thread;
	pthread_barrier_t meeting;
};

struct place_kind {
	void (*obtain)(struct place *place);
	void (*release)(struct place *place);
	bool cacheable;
};

/* Whole pages of a place. */
struct part {
	size_t offset;
	size_t len;
	/* Whether to go round libc. */
	bool raw;
};

struct way {
	const char *name;
	const struct place_kind *kind;
	/* Replaces at least @part. */
	void (*replace)(struct place *place, struct part part);
	bool ignores_part;
	/* The kernel spares pinned pages, so even a broken cache is right. */
	bool spares_pins;
};

extern const struct way ways[];
extern const size_t way_count;

/* Call it first, so that malloc() leaves the program break to the tests. */
void ways_prepare_heap(void);

#endif
