/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The keys that the application has been given, for accesses that our own
 * processor carries out or counts. A key leaves the directory before it is
 * revoked, and under the same lock as those accesses, so none outlives it.
 *
 * In a domain where the application chooses its keys, those are listed apart
 * from the device's, and come first.
 */
#ifndef RS_MR_RKEY_TABLE_H
#define RS_MR_RKEY_TABLE_H

#include "mr/pools.h"

/* Zeroed, it is not listed. */
struct rs_rkey_entry {
	struct rs_node node;
	struct rs_table *table;
	/* Its addresses start here, and run on through the grants. */
	uint64_t base;
	const struct rs_rkey *rkeys;
	size_t count;
	/* Counts the writes to it. May be NULL. */
	struct rs_counter *counter;
};

void rs_rkey_table_add(struct rs_rkey_entry *entry, struct rs_table *table,
		       uint64_t key, const struct rs_rkey *rkeys, size_t count);
/* Harmless if it is not listed. */
void rs_rkey_table_remove(struct rs_rkey_entry *entry);
struct rs_rkey_entry *rs_rkey_table_find(const struct rs_table *table,
					 uint64_t key);

/* The listing of a key as the application passes it on, or NULL. */
struct rs_rkey_entry *rs_rkey_lookup(const struct rs_mr_pools *pools,
				     uint64_t key);

/*
 * The contiguous memory from @addr on. It is empty unless the key reaches that
 * with all of @access, a set of IBV_ACCESS_REMOTE_* bits.
 */
struct iovec rs_rkey_entry_at(const struct rs_rkey_entry *entry, uint64_t addr,
			      unsigned int access);

#endif
