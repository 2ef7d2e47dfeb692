/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stands in for the provider's pools. Every mapping is a copy, which is written
 * back on release, as the interface allows.
 */
#ifndef UTIL_TEST_POOL_H
#define UTIL_TEST_POOL_H

#include "common/tool.h"
#include "lib/link.h"

extern struct pool {
	/* With so many mappings open, the pool is exhausted; 0 is no limit. */
	size_t limit;
	_Atomic size_t mappings, pages;
	size_t mappings_made;
	size_t longest_list;
} pool;

extern const struct fi_rdmastor_pool_ops fake_pools;

/* The memory behind a key. Fails the test unless the key allows this. */
void *reach(const struct fi_rma_iov *range, uint64_t access);

#endif
