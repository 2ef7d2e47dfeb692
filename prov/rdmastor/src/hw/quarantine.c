/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "hw/quarantine.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"

/* Limits on held rkeys. All processes share the device's MRs. */
#define MAX_HELD_BYTES (256 * RS_MIB)
#define SHARE_OF_LOCK_LIMIT 16
#define SHARE_OF_MRS 256

#define MAX_ATTEMPTS 64

struct rs_dead_key {
	struct rs_node node;
	/* NULL unless the key is held. */
	struct ibv_mr *holder;
	size_t bytes;
};

static int init(struct rs_quarantine *keys)
{
	size_t page_size = (size_t)getpagesize();
	struct rs_dead_key *ring = calloc(RS_QUARANTINE_KEYS, sizeof(*ring));
	void *page = aligned_alloc(page_size, page_size);

	if (!ring || !page || rs_table_init(&keys->by_key)) {
		free(ring);
		free(page);
		return -ENOMEM;
	}
	keys->ring = ring;
	keys->page = (struct iovec){ page, page_size };
	return 0;
}

static void unhold(struct rs_quarantine *keys, struct rs_dead_key *key)
{
	if (!key->holder)
		return;
	rs_mr_deregister(key->holder);
	key->holder = NULL;
	keys->held--;
	keys->held_bytes -= key->bytes;
}

static void forget_oldest(struct rs_quarantine *keys)
{
	struct rs_dead_key *key =
		&keys->ring[keys->oldest++ % RS_QUARANTINE_KEYS];

	rs_table_remove(&keys->by_key, &key->node);
	unhold(keys, key);
}

void rs_quarantine_destroy(struct rs_quarantine *keys)
{
	while (keys->oldest < keys->next)
		forget_oldest(keys);
	rs_table_destroy(&keys->by_key);
	free(keys->ring);
	free(keys->page.iov_base);
}

/*
 * Reregistering keeps the rkey. Where the device cannot do that, a new MR is
 * likely to get the same index. Returns NULL on failure; @mr is consumed.
 */
static struct ibv_mr *move_to_page(struct rs_quarantine *keys,
				   struct ibv_mr *mr)
{
	const struct iovec *page = &keys->page;

	if (!ibv_rereg_mr(mr,
			  IBV_REREG_MR_CHANGE_TRANSLATION |
				  IBV_REREG_MR_CHANGE_ACCESS,
			  NULL, page->iov_base, page->iov_len, 0))
		return mr;
	rs_mr_deregister(mr);
	rs_mr_register(keys->device, page->iov_base, page->iov_len,
		       (uintptr_t)page->iov_base, 0, &mr);
	return mr;
}

static void hold(struct rs_quarantine *keys, struct rs_dead_key *key,
		 struct ibv_mr *mr)
{
	size_t budget = rs_min(rs_memlock_limit() / SHARE_OF_LOCK_LIMIT,
			       MAX_HELD_BYTES);
	/* The device keeps the old translation table, with an entry a page. */
	size_t addresses = mr->length / keys->page.iov_len;
	struct ibv_mr *holder = move_to_page(keys, mr);

	if (!holder)
		return;
	unhold(keys, key);
	key->holder = holder;
	key->bytes = keys->page.iov_len + addresses * sizeof(uint64_t);
	keys->held++;
	keys->held_bytes += key->bytes;
	while (keys->held_bytes > budget ||
	       keys->held > keys->device->limits.regions / SHARE_OF_MRS)
		forget_oldest(keys);
}

int rs_quarantine_avoid(struct rs_quarantine *keys, struct ibv_mr **mr,
			uint64_t iova, unsigned int access)
{
	const struct iovec memory = { (*mr)->addr, (*mr)->length };
	int err = keys->ring ? 0 : init(keys);

	for (int attempt = 0; !err && attempt < MAX_ATTEMPTS; attempt++) {
		struct rs_node *dead = rs_table_find(&keys->by_key, (*mr)->rkey,
						     NULL);

		if (!dead)
			return 0;
		hold(keys, rs_container_of(dead, struct rs_dead_key, node),
		     *mr);
		err = rs_mr_register(keys->device, memory.iov_base,
				     memory.iov_len, iova, access, mr);
	}
	rs_mr_deregister(*mr);
	*mr = NULL;
	return err ? err : -ENOMEM;
}

void rs_quarantine_add(struct rs_quarantine *keys, struct ibv_mr *mr)
{
	struct rs_dead_key *key;

	if (keys->next - keys->oldest == RS_QUARANTINE_KEYS)
		forget_oldest(keys);
	key = &keys->ring[keys->next++ % RS_QUARANTINE_KEYS];
	rs_table_insert(&keys->by_key, &key->node, mr->rkey);
	if (keys->device->quirks.repeats_keys)
		hold(keys, key, mr);
	else
		rs_mr_deregister(mr);
}
