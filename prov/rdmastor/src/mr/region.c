/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/region.h"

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

void rs_piece_table_fill(struct rs_piece_entry *table,
			 const struct rs_rkey *rkeys, size_t count)
{
	for (size_t i = 0; i < count; i++)
		table[i] = (struct rs_piece_entry){
			htole64(rkeys[i].range.start),
			htole64(rs_range_len(rkeys[i].range)),
			htole64(rkeys[i].key)
		};
}

/* It gets pages of its own, since a zero-based MR must be page-aligned. */
static int publish_table(struct rs_mr_pools *pools, struct rs_region *region)
{
	struct rs_range range;
	int err = rs_map_pages(
		&range, region->count * sizeof(struct rs_piece_entry), false);

	if (err)
		return err;
	rs_piece_table_fill((void *)range.start, region->rkeys, region->count);
	err = rs_rkey_open_table(pools, &region->rkeys[region->count], range);
	if (err) {
		rs_unmap_pages(range);
		return err;
	}
	region->table = &region->rkeys[region->count];
	return 0;
}

static int open_scattered_key(struct rs_mr_pools *pools,
			      struct rs_region *region)
{
	int err = pools->device ? publish_table(pools, region) : 0;

	if (err)
		return err;
	region->key = (uint64_t)region->count << 32 |
		      (region->table ? region->table->key :
				       rs_rkey_table_new_key(pools));
	rs_rkey_table_add(pools, &region->entry, &pools->device_keys,
			  region->key, region->rkeys, region->count);
	return 0;
}

/* Devices limit an MR's size. With chosen keys, peers ask for the pieces. */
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

/* As rs_mr_get(), but a rendezvous can bind its MW to either kind. */
static int pin(struct rs_mr_pools *pools, struct rs_range range,
	       struct rs_mr_entry **mr)
{
	if (!rs_mr_get_cached(pools, range, RS_MR_WRITE, mr))
		return 0;
	return rs_mr_get_uncached(
		pools, range, RS_MR_WRITE,
		IBV_ACCESS_LOCAL_WRITE |
			(pools->windows.type ? IBV_ACCESS_MW_BIND : 0),
		mr);
}

static int list_ranges(struct rs_region *region, const struct iovec *runs,
		       size_t count, unsigned int access)
{
	region->rkeys = calloc(count, sizeof(*region->rkeys));
	if (!region->rkeys)
		return -ENOMEM;
	region->count = count;
	for (size_t i = 0; i < count; i++) {
		region->rkeys[i].range = rs_range_of(runs[i]);
		region->rkeys[i].access = access;
	}
	return 0;
}

int rs_region_open(struct rs_mr_pools *pools, struct rs_region *region,
		   const struct iovec *pieces, size_t count,
		   unsigned int access)
{
	struct iovec runs[RS_REGION_PIECES];
	int err;

	*region = (struct rs_region){ .key = FI_KEY_NOTAVAIL };
	count = rs_join_pieces(runs, pieces, count);
	if (!count)
		return 0;
	if (pools->pins_no_regions)
		return access ? list_ranges(region, runs, count, access) : 0;
	if (pools->has_chosen_keys)
		count = split_large(runs, count);
	if (!access) {
		if (!pin(pools, rs_range_of(runs[0]), &region->mr))
			region->local_mr = region->mr;
		return 0;
	}

	region->rkeys = calloc(count + (count > 1), sizeof(*region->rkeys));
	if (!region->rkeys)
		return -ENOMEM;
	region->count = count;
	err = rs_rkeys_open(pools, region->rkeys, runs, count, access,
			    RS_RKEY_FOR_APPLICATION);
	region->key = region->rkeys[0].key;
	if (!err && count > 1 && !pools->has_chosen_keys)
		err = open_scattered_key(pools, region);
	if (err)
		rs_region_close(pools, region);
	/* Without an MW the MR is the rkey, which must end with the region. */
	else if (region->rkeys[0].mw)
		region->local_mr = region->rkeys[0].mr;
	return err;
}

void rs_region_close(struct rs_mr_pools *pools, struct rs_region *region)
{
	rs_rkey_table_remove(pools, &region->entry);
	if (region->table) {
		rs_rkeys_close(pools, region->table, 1);
		rs_unmap_pages(region->table->range);
	}
	if (region->mr)
		rs_mr_put(pools, region->mr);
	if (region->rkeys)
		rs_rkeys_close(pools, region->rkeys, region->count);
	free(region->rkeys);
}

int rs_region_choose_key(struct rs_mr_pools *pools, struct rs_region *region,
			 uint64_t key)
{
	if (rs_rkey_table_find(&pools->chosen_keys, key))
		return -FI_ENOKEY;
	rs_rkey_table_add(pools, &region->entry, &pools->chosen_keys, key,
			  region->rkeys, region->count);
	region->key = key;
	return 0;
}

void rs_region_set_counter(struct rs_mr_pools *pools, struct rs_region *region,
			   struct rs_counter *counter)
{
	rs_rkey_tables_lock(pools);
	pools->counts_writes = true;
	region->entry.counter = counter;
	for (size_t i = 0; i < region->count; i++)
		region->rkeys[i].entry.counter = counter;
	rs_rkey_tables_unlock(pools);
}
