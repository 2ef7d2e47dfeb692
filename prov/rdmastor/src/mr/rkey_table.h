/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The keys that the application has been given, for accesses that our own CPU
 * executes (atomics) or counts. A key leaves the table before it is revoked,
 * under the same lock as those accesses, so none can outlive it.
 *
 * Keys that the application has chosen are in a table of their own, which is
 * searched before that of the device's rkeys.
 */
#ifndef RS_MR_RKEY_TABLE_H
#define RS_MR_RKEY_TABLE_H

#include "mr/pools.h"

/* Zeroed, it is in no table. */
struct rs_rkey_entry {
	struct rs_node node;
	struct rs_table *table;
	/* The address of its first byte. The ranges of @rkeys follow on. */
	uint64_t base;
	const struct rs_rkey *rkeys;
	size_t count;
	/* Counts the writes to it. May be NULL. */
	struct rs_counter *counter;
};

void rs_rkey_table_add(struct rs_rkey_entry *entry, struct rs_table *table,
		       uint64_t key, const struct rs_rkey *rkeys, size_t count);
/* Harmless if it is in no table. */
void rs_rkey_table_remove(struct rs_rkey_entry *entry);
struct rs_rkey_entry *rs_rkey_table_find(const struct rs_table *table,
					 uint64_t key);

/* For pools with no device to choose one. It recurs after 2^32 others. */
uint32_t rs_rkey_table_new_key(struct rs_mr_pools *pools);

/* Searches both tables. */
struct rs_rkey_entry *rs_rkey_lookup(const struct rs_mr_pools *pools,
				     uint64_t key);

/*
 * The contiguous memory from @addr on. It is empty unless the key covers @addr
 * with all of @access, a set of RS_ACCESS_REMOTE_* bits.
 */
struct iovec rs_rkey_entry_at(const struct rs_rkey_entry *entry, uint64_t addr,
			      unsigned int access);

#endif
