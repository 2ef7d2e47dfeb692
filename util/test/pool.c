/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/pool.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

struct copied {
	struct fi_rdmastor_mapping mapping;
	LIST_ENTRY(copied) open;
	uint64_t access;
	/* Or 0 for any. */
	unsigned int link;
	size_t piece_count;
	struct iovec pieces[FI_RDMASTOR_MAX_PIECES];
	struct fi_rma_iov chunks[FI_RDMASTOR_MAX_PIECES];
	char bytes[];
};

struct pool pool;

/* For the list. Pages are freed outside the library's lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, copied) open_mappings;
static uint32_t last_key = 0x80000000;

static int alloc_pages(struct fid_domain *domain, void **pages, size_t count)
{
	pool.pages += count;
	while (count--)
		pages[count] = allocate(1, (size_t)getpagesize());
	return 0;
}

static void free_page(void *page)
{
	const struct copied *copy;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(copy, &open_mappings, open)
		for (size_t i = 0; i < copy->piece_count; i++)
			if (copy->pieces[i].iov_base == page)
				cr_assert_fail("a page is freed under a key");
	pthread_mutex_unlock(&lock);
	free(page);
}

static int free_pages(struct fid_domain *domain, void *const *pages,
		      size_t count)
{
	pool.pages -= count;
	while (count--)
		free_page(pages[count]);
	return 0;
}

/* It makes a list whenever it may, so that lists get as long as they can. */
static int map(struct fid_domain *domain,
	       const struct fi_rdmastor_map_attr *attr,
	       struct fi_rdmastor_mapping **mapping)
{
	const size_t count = attr->piece_count;
	const bool is_list = count <= attr->max_chunks;
	struct copied *copy;
	size_t len = 0;

	if (pool.limit && pool.mappings == pool.limit)
		return -FI_EAGAIN;
	if (!count || (attr->way == FI_RDMASTOR_WAY_CHUNKS && !is_list))
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++)
		len += attr->pieces[i].iov_len;
	copy = allocate(1, sizeof(*copy) + len);
	copy->access = attr->access;
	copy->piece_count = count;
	for (size_t i = 0, at = 0; i < count; at += attr->pieces[i++].iov_len) {
		const struct iovec piece = copy->pieces[i] = attr->pieces[i];

		memcpy(copy->bytes + at, piece.iov_base, piece.iov_len);
		copy->chunks[i] = (struct fi_rma_iov){
			at, is_list ? piece.iov_len : len, ++last_key
		};
	}
	copy->mapping.chunks = copy->chunks;
	copy->mapping.chunk_count = is_list ? count : 1;
	pool.longest_list = MAX(pool.longest_list, copy->mapping.chunk_count);
	pool.mappings++;
	pool.mappings_made++;
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&open_mappings, copy, open);
	pthread_mutex_unlock(&lock);
	*mapping = &copy->mapping;
	return 0;
}

static int release(struct fi_rdmastor_mapping *mapping)
{
	struct copied *copy = CONTAINER_OF(mapping, struct copied, mapping);

	for (size_t i = 0;
	     copy->access & FI_REMOTE_WRITE && i < copy->piece_count; i++)
		memcpy(copy->pieces[i].iov_base,
		       copy->bytes + copy->chunks[i].addr,
		       copy->pieces[i].iov_len);
	pthread_mutex_lock(&lock);
	LIST_REMOVE(copy, open);
	pthread_mutex_unlock(&lock);
	free(copy);
	pool.mappings--;
	return 0;
}

int map_for_link(unsigned int link, const struct fi_rdmastor_map_attr *attr,
		 struct fi_rdmastor_mapping **mapping)
{
	int err = map(NULL, attr, mapping);

	if (!err)
		CONTAINER_OF(*mapping, struct copied, mapping)->link = link;
	return err;
}

static struct copied *find(uint64_t key)
{
	struct copied *copy = LIST_FIRST(&open_mappings);

	while (copy && key - copy->chunks[0].key >= copy->mapping.chunk_count)
		copy = LIST_NEXT(copy, open);
	if (!copy) {
		cr_assert_fail("a request has a dead key");
		abort();
	}
	cr_assert(!copy->link || copy->link == pool.link,
		  "a request has the key of another link");
	return copy;
}

void invalidate(uint64_t key)
{
	cr_assert(find(key)->link, "this key cannot be invalidated");
	pool.invalidations++;
}

void *reach(const struct fi_rma_iov *range, uint64_t access)
{
	struct copied *copy = find(range->key);
	const struct fi_rma_iov *chunk =
		&copy->chunks[range->key - copy->chunks[0].key];

	cr_assert_eq(copy->access, access);
	cr_assert(range->addr == chunk->addr && range->len <= chunk->len);
	return copy->bytes + range->addr;
}

const struct fi_rdmastor_pool_ops fake_pools = {
	.size = sizeof(fake_pools),
	.alloc_pages = alloc_pages,
	.free_pages = free_pages,
	.map = map,
	.release = release,
};
