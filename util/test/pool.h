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
	/* The one whose request is being served. */
	unsigned int link;
	size_t invalidations;
} pool;

extern const struct fi_rdmastor_pool_ops fake_pools;

/* Its keys work only through that link. */
int map_for_link(unsigned int link, const struct fi_rdmastor_map_attr *attr,
		 struct fi_rdmastor_mapping **mapping);
/* Fails the test unless it is a key of the link that is being served. */
void invalidate(uint64_t key);
/* The memory behind a key. Fails the test unless the key allows this. */
void *reach(const struct fi_rma_iov *range, uint64_t access);

#endif
