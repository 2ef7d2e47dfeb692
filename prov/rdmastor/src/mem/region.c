/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mem/region.h"

#include <endian.h>

size_t rs_join_pieces(struct iovec *runs, const struct iovec *pieces,
		      size_t count)
{
	size_t joined = 0;

	for (size_t i = 0; i < count; i++) {
		if (joined && rs_range_of(runs[joined - 1]).end ==
				      (uintptr_t)pieces[i].iov_base)
			runs[joined - 1].iov_len += pieces[i].iov_len;
		else if (pieces[i].iov_len)
			runs[joined++] = pieces[i];
	}
	return joined;
}

/* Pages of its own, since a region at address 0 must start on one. */
static int publish_table(struct rs_mem *mem, struct rs_region *region)
{
	size_t len = region->count * sizeof(struct rs_piece_entry);
	struct rs_piece_entry *table = rs_map_pages(len, false);
	struct rs_range range = rs_range_of((struct iovec){ table, len });
	int err;

	if (!table)
		return -ENOMEM;
	for (size_t i = 0; i < region->count; i++) {
		const struct rs_grant *grant = &region->grants[i];

		table[i] = (struct rs_piece_entry){
			htole64(grant->range.start),
			htole64(rs_range_len(grant->range)), htole64(grant->key)
		};
	}
	err = rs_mem_register(mem, range, 0, IBV_ACCESS_REMOTE_READ,
			      &region->table);
	if (err) {
		rs_unmap_pages(range);
		return err;
	}
	region->key = (uint64_t)region->count << 32 | region->table->rkey;
	return 0;
}

static void lend(struct rs_region *region, struct rs_pin *pin)
{
	if (pin->kind == RS_PIN_PRIVATE)
		region->lent = pin;
}

int rs_region_open(struct rs_mem *mem, struct rs_region *region,
		   const struct iovec *pieces, size_t count,
		   unsigned int access)
{
	struct iovec runs[RS_REGION_PIECES];
	int err;

	*region = (struct rs_region){ .key = FI_KEY_NOTAVAIL };
	count = rs_join_pieces(runs, pieces, count);
	if (!count)
		return 0;
	if (!access) {
		if (!rs_pin_get(mem, rs_range_of(runs[0]), RS_PIN_WRITE,
				&region->pin))
			lend(region, region->pin);
		return 0;
	}

	region->grants = calloc(count, sizeof(*region->grants));
	if (!region->grants)
		return -ENOMEM;
	region->count = count;
	err = rs_grants_open(mem, region->grants, runs, count, access);
	region->key = region->grants[0].key;
	if (!err && count > 1)
		err = publish_table(mem, region);
	if (err)
		rs_region_close(mem, region);
	/* Not a pin that is itself the key, which would then outlive the
	 * region. */
	else if (region->grants[0].mw)
		lend(region, region->grants[0].pin);
	return err;
}

void rs_region_close(struct rs_mem *mem, struct rs_region *region)
{
	if (region->table) {
		struct iovec table = { region->table->addr,
				       region->table->length };

		rs_mr_deregister(region->table);
		rs_unmap_pages(rs_range_of(table));
	}
	if (region->pin)
		rs_pin_put(mem, region->pin);
	if (region->grants)
		rs_grants_close(mem, region->grants, region->count);
	free(region->grants);
}
