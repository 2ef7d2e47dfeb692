/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The keys that the application has been given, for accesses that our own
 * processor carries out or counts. A key leaves the directory before it is
 * revoked, and under the same lock as those accesses, so none outlives it.
 *
 * In a domain where the application chooses its keys, those are listed apart
 * from the device's, and come first.
 */
#ifndef RS_MEM_DIRECTORY_H
#define RS_MEM_DIRECTORY_H

#include "mem/mem.h"

/* Zeroed, it is not listed. */
struct rs_listing {
	struct rs_node node;
	struct rs_table *table;
	/* Its addresses start here, and run on through the grants. */
	uint64_t base;
	const struct rs_grant *grants;
	size_t count;
	/* Counts the writes to it. May be NULL. */
	struct rs_counter *counter;
};

void rs_listing_add(struct rs_listing *listing, struct rs_table *table,
		    uint64_t key, const struct rs_grant *grants, size_t count);
/* Harmless if it is not listed. */
void rs_listing_remove(struct rs_listing *listing);
struct rs_listing *rs_listing_find(const struct rs_table *table, uint64_t key);

/* The listing of a key as the application passes it on, or NULL. */
struct rs_listing *rs_directory_find(const struct rs_mem *mem, uint64_t key);

/*
 * The contiguous memory from @addr on. It is empty unless the key reaches that
 * with all of @access, a set of IBV_ACCESS_REMOTE_* bits.
 */
struct iovec rs_listing_at(const struct rs_listing *listing, uint64_t addr,
			   unsigned int access);

#endif
