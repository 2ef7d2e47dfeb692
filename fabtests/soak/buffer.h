/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Memory that keeps changing under its address, so that a registration cache
 * which misses a change moves the bytes of the old pages.
 */
#ifndef SOAK_BUFFER_H
#define SOAK_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
	char *base;
	size_t capacity;
	int sharing; /* MAP_PRIVATE or MAP_SHARED, or zero if from malloc() */
	/* The part in use, between two guards. */
	char *data;
	size_t size;
};

/* Makes room for @size bytes. Returns whether any pages were replaced. */
bool buffer_prepare(struct buffer *buffer, size_t size, uint64_t *random);
bool buffer_guards_intact(const struct buffer *buffer);
void buffer_release(struct buffer *buffer);

#endif
