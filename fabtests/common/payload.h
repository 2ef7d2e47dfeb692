/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Payloads whose bytes depend on a seed and on their offset, so that stale,
 * shifted and misdelivered data all show. A prefix of a payload is the shorter
 * payload of the same seed.
 */
#ifndef FT_PAYLOAD_H
#define FT_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes after a receive buffer's message, which must stay as they were. */
#define FT_GUARD_SIZE ((size_t)16)

/* Maps neighbouring numbers to unrelated ones. */
uint64_t ft_scramble(uint64_t number);

void ft_payload_fill(void *buffer, size_t size, uint64_t seed);

/* Returns the offset of the first wrong byte, or @size if there is none. */
size_t ft_payload_mismatch(const void *buffer, size_t size, uint64_t seed);

void ft_guard_set(void *guard);
bool ft_guard_intact(const void *guard);

/*
 * Sizes at which a provider may change protocol, in rising order. They are
 * rdmastor's defaults; other providers' are mostly powers of two.
 */
extern const size_t ft_thresholds[];
extern const size_t ft_threshold_count;

#endif
