/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mem/region.h"

#include <endian.h>
#include <rdma/fi_errno.h>
#include <string.h>

#define LARGE_PIECE (512 * RS_MIB)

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

void rs_describe_pieces(struct rs_piece_entry *table,
			const struct rs_grant *grants, size_t count)
{
	for (size_t i = 0; i < count; i++)
		table[i] = (struct rs_piece_entry){
			htole64(grants[i].range.start),
			htole64(rs_range_len(grants[i].range)),
			htole64(grants[i].key)
		};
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
	rs_describe_pieces(table, region->grants, region->count);
	err = rs_grant_open_table(mem, &region->grants[region->count], range);
	if (err) {
		rs_unmap_pages(range);
		return err;
	}
	region->table = &region->grants[region->count];
	region->key = (uint64_t)region->count << 32 | region->table->key;
	rs_listing_add(&region->listing, &mem->device_keys, region->key,
		       region->grants, region->count);
	return 0;
}

/* Devices limit the size of a region, and peers ask for the pieces anyway. */
static size_t split_large(struct iovec *runs, size_t count)
{
	for (size_t i = 0; i < count && count < RS_REGION_PIECES; i++) {
		if (runs[i].iov_len <= LARGE_PIECE)
			continue;
		memmove(&runs[i + 1], &runs[i], (count++ - i) * sizeof(*runs));
		runs[i].iov_len = LARGE_PIECE;
		runs[i + 1].iov_base = (char *)runs[i].iov_base + LARGE_PIECE;
		runs[i + 1].iov_len -= LARGE_PIECE;
	}
	return count;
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
	if (mem->has_chosen_keys)
		count = split_large(runs, count);
	if (!count)
		return 0;
	if (!access) {
		if (!rs_pin_get(mem, rs_range_of(runs[0]), RS_PIN_WRITE,
				&region->pin))
			lend(region, region->pin);
		return 0;
	}

	region->grants = calloc(count + (count > 1), sizeof(*region->grants));
	if (!region->grants)
		return -ENOMEM;
	region->count = count;
	err = rs_grants_open(mem, region->grants, runs, count, access);
	region->key = region->grants[0].key;
	if (!err && count > 1 && !mem->has_chosen_keys)
		err = publish_table(mem, region);
	if (err)
		rs_region_close(mem, region);
	/*
	 * Not a pin that is itself the key, which would then outlive the
	 * region.
	 */
	else if (region->grants[0].mw)
		lend(region, region->grants[0].pin);
	return err;
}

void rs_region_close(struct rs_mem *mem, struct rs_region *region)
{
	rs_listing_remove(&region->listing);
	if (region->table) {
		rs_grants_close(mem, region->table, 1);
		rs_unmap_pages(region->table->range);
	}
	if (region->pin)
		rs_pin_put(mem, region->pin);
	if (region->grants)
		rs_grants_close(mem, region->grants, region->count);
	free(region->grants);
}

int rs_region_choose_key(struct rs_mem *mem, struct rs_region *region,
			 uint64_t key)
{
	if (rs_listing_find(&mem->chosen_keys, key))
		return -FI_ENOKEY;
	rs_listing_add(&region->listing, &mem->chosen_keys, key, region->grants,
		       region->count);
	region->listing.base = 0;
	region->key = key;
	return 0;
}

void rs_region_set_counter(struct rs_region *region, struct rs_counter *counter)
{
	region->listing.counter = counter;
	for (size_t i = 0; i < region->count; i++)
		region->grants[i].listing.counter = counter;
}
