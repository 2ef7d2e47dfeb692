/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mem/directory.h"

#include "mem/grant.h"

void rs_listing_add(struct rs_listing *listing, struct rs_table *table,
		    uint64_t key, const struct rs_grant *grants, size_t count)
{
	*listing = (struct rs_listing){ .table = table,
					.base = count ? grants->range.start : 0,
					.grants = grants,
					.count = count };
	rs_table_insert(table, &listing->node, key);
}

void rs_listing_remove(struct rs_listing *listing)
{
	if (listing->table)
		rs_table_remove(listing->table, &listing->node);
	listing->table = NULL;
}

struct rs_listing *rs_listing_find(const struct rs_table *table, uint64_t key)
{
	struct rs_node *node = rs_table_find(table, key, NULL);

	return node ? rs_container_of(node, struct rs_listing, node) : NULL;
}

struct rs_listing *rs_directory_find(const struct rs_mem *mem, uint64_t key)
{
	struct rs_listing *chosen = rs_listing_find(&mem->chosen_keys, key);

	return chosen ? chosen : rs_listing_find(&mem->device_keys, key);
}

struct iovec rs_listing_at(const struct rs_listing *listing, uint64_t addr,
			   unsigned int access)
{
	/* An address before the start wraps round, to far beyond the end. */
	uint64_t skip = addr - listing->base;

	for (size_t i = 0; i < listing->count; i++) {
		const struct rs_grant *grant = &listing->grants[i];
		size_t len = rs_range_len(grant->range);

		if (access & ~grant->access)
			break;
		if (skip < len)
			return (struct iovec){
				(char *)grant->range.start + skip, len - skip
			};
		skip -= len;
	}
	return (struct iovec){ 0 };
}
