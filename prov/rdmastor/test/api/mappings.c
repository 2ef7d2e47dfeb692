/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The extension's page lists. What their keys may not do is in keys.c. */
#include <string.h>

#include "api/exposure.h"

#define MAX_PIECES 1024
#define WAY(name) (1U << FI_RDMASTOR_WAY_##name)

static const struct fi_rdmastor_pool_ops *pools;
static struct bed_node *peer, *owner;

static void open_pair(void)
{
	peer = bed_open_rma();
	owner = bed_open_rma();
	pools = bed_pools(owner);
}

static struct fi_rdmastor_map_attr request(const struct iovec *pieces,
					   size_t count, uint64_t way)
{
	return (struct fi_rdmastor_map_attr){
		.size = sizeof(struct fi_rdmastor_map_attr),
		.pieces = pieces,
		.piece_count = count,
		.access = BED_REMOTE,
		.way = way,
	};
}

static uint64_t maps_by(uint64_t way)
{
	const struct fi_rdmastor_counters counters = bed_counters(owner);
	const uint64_t maps[] = {
		[FI_RDMASTOR_WAY_MERGE] = counters.maps_merged,
		[FI_RDMASTOR_WAY_ALIAS] = counters.maps_aliased,
		[FI_RDMASTOR_WAY_BOUNCE] = counters.maps_bounced,
		[FI_RDMASTOR_WAY_CHUNKS] = counters.maps_chunked,
	};

	return maps[way];
}

/* Returns the mapping as it was while open, without its chunks. */
static struct fi_rdmastor_mapping
exercise(const struct fi_rdmastor_map_attr *attr)
{
	struct fi_rdmastor_mapping *mapping, seen;
	static uint64_t id;

	bed_fill_pieces(attr->pieces, attr->piece_count, ++id);
	BED_MUST(pools->map(owner->domain, attr, &mapping));
	seen = *mapping;
	cr_assert_eq(seen.size, sizeof(seen));
	cr_assert(seen.chunk_count == 1 ||
		  seen.chunk_count <= attr->max_chunks);
	for (size_t i = 0; i < seen.chunk_count; i++)
		cr_assert_leq(seen.chunks[i].key, UINT32_MAX);

	bed_check_remote(peer, owner, seen.chunks, seen.chunk_count, id);
	bed_wait(bed_write(peer, owner, seen.chunks, seen.chunk_count,
			   FI_DELIVERY_COMPLETE, ++id));
	BED_MUST(pools->release(mapping));
	bed_check_pieces(attr->pieces, attr->piece_count, id);
	seen.chunks = NULL;
	return seen;
}

static void check_ways(const struct iovec *pieces, size_t count,
		       size_t max_chunks, unsigned int ways)
{
	struct fi_rdmastor_map_attr attr = request(pieces, count,
						   FI_RDMASTOR_WAY_AUTO);
	struct fi_rdmastor_mapping *mapping;

	attr.max_chunks = max_chunks;
	cr_assert(ways & 1U << exercise(&attr).way);
	while (++attr.way <= FI_RDMASTOR_WAY_CHUNKS) {
		uint64_t before = maps_by(attr.way);
		bool applies = ways & 1U << attr.way;

		if (applies)
			cr_assert_eq(exercise(&attr).way, attr.way);
		else
			cr_assert_eq(pools->map(owner->domain, &attr, &mapping),
				     -FI_EOPNOTSUPP, "way %lu", attr.way);
		cr_assert_eq(maps_by(attr.way), before + applies);
	}
}

#define CHECK_WAYS(max_chunks, ways, ...)                           \
	do {                                                        \
		const struct iovec pieces_[] = { __VA_ARGS__ };     \
		check_ways(pieces_, BED_COUNT(pieces_), max_chunks, \
			   (ways) | WAY(BOUNCE));                   \
	} while (0)

BED_WINDOW_TEST(mappings, each_way_applies_where_it_should, 3)
{
	char *own = bed_pages(6, MAP_PRIVATE),
	     *shared = bed_pages(6, MAP_SHARED);

	open_pair();
	CHECK_WAYS(0, WAY(MERGE) | WAY(CHUNKS), { own + 1, 9 },
		   { own + 10, PAGE });
	CHECK_WAYS(1, 0, { own + PAGE, PAGE }, { own, PAGE });
	CHECK_WAYS(2, WAY(CHUNKS), { own + 4 * PAGE, PAGE }, { own, PAGE },
		   { own + PAGE, 1 });
	CHECK_WAYS(2, 0, { own, 1 }, { own + 2, 1 }, { own + 4, 1 });

	CHECK_WAYS(1, WAY(MERGE) | WAY(ALIAS) | WAY(CHUNKS), { shared, PAGE },
		   { shared + PAGE, PAGE });
	CHECK_WAYS(1, WAY(ALIAS), { shared + 4 * PAGE + 1, 2 * PAGE - 1 },
		   { shared, PAGE + 1 });
	CHECK_WAYS(1, 0, { shared + 2 * PAGE, PAGE - 1 }, { shared, PAGE });
	CHECK_WAYS(1, 0, { shared + 2 * PAGE, PAGE }, { shared + 1, PAGE });
	CHECK_WAYS(1, 0, { shared, PAGE }, { own + 2 * PAGE, PAGE });
}

BED_TEST(mappings, a_chunk_is_a_run_of_adjacent_pieces, 3)
{
	char *buf = bed_zeros(100);
	const struct iovec pieces[] = { { buf + 50, 5 },
					{ buf + 55, 6 },
					{ buf, 7 } };
	struct fi_rdmastor_map_attr attr = request(pieces, 3,
						   FI_RDMASTOR_WAY_CHUNKS);
	struct fi_rdmastor_mapping *mapping;

	open_pair();
	attr.max_chunks = 3;
	BED_MUST(pools->map(owner->domain, &attr, &mapping));
	cr_assert_eq(mapping->chunk_count, 2);
	cr_assert(mapping->chunks[0].len == 11 && mapping->chunks[1].len == 7);
	BED_MUST(pools->release(mapping));
}

static struct iovec *pool_pages_backwards(size_t count)
{
	struct iovec *pieces = bed_zeros(count * sizeof(*pieces));
	void **pages = bed_zeros(2 * count * sizeof(*pages));

	/* Every other page, so that none is adjacent in either direction. */
	BED_MUST(pools->alloc_pages(owner->domain, pages, 2 * count));
	for (size_t i = 0; i < count; i++)
		pieces[i] = (struct iovec){ pages[2 * (count - 1 - i)], PAGE };
	return pieces;
}

BED_TEST(mappings, the_longest_list_works_in_every_way, 3)
{
	struct fi_rdmastor_map_attr attr;

	open_pair();
	attr = request(pool_pages_backwards(MAX_PIECES), MAX_PIECES,
		       FI_RDMASTOR_WAY_ALIAS);
	attr.max_chunks = MAX_PIECES;
	for (; attr.way <= FI_RDMASTOR_WAY_CHUNKS; attr.way++)
		cr_assert_eq(exercise(&attr).way, attr.way);
}

BED_WINDOW_TEST(mappings, an_alias_of_pool_pages_is_cached_by_their_order, 3)
{
	struct fi_rdmastor_map_attr attr;
	struct iovec *pieces, first;

	open_pair();
	pieces = pool_pages_backwards(8);
	attr = request(pieces, 8, FI_RDMASTOR_WAY_ALIAS);
	exercise(&attr);
	cr_assert_eq(bed_counters(owner).alias_hits, 0);
	exercise(&attr);
	cr_assert_eq(bed_counters(owner).alias_hits, 1);

	first = pieces[3];
	pieces[3] = pieces[4];
	pieces[4] = first;
	exercise(&attr);
	cr_assert_eq(bed_counters(owner).alias_hits, 1);
}

BED_WINDOW_TEST(mappings, a_run_that_is_pinned_already_is_never_copied, 4)
{
	struct fi_rdmastor_map_attr attr;

	open_pair();
	if (!(window_type & 1) || !world_has_windows())
		return;
	attr = request(pool_pages_backwards(1), 1, FI_RDMASTOR_WAY_AUTO);
	for (int i = 0; i < 20; i++)
		cr_assert_eq(exercise(&attr).way, FI_RDMASTOR_WAY_MERGE);
}

BED_TEST(mappings, a_small_buffer_of_the_callers_is_copied_and_not_pinned, 4)
{
	const struct iovec piece = { bed_zeros(4096), 4096 };
	const struct fi_rdmastor_map_attr attr = request(&piece, 1,
							 FI_RDMASTOR_WAY_AUTO);

	open_pair();
	world_need_device("pinning");
	for (int i = 0; i < 8; i++)
		cr_assert_eq(exercise(&attr).way, FI_RDMASTOR_WAY_BOUNCE);
}

BED_WINDOW_TEST(mappings, an_alias_of_the_callers_pages_is_never_stale, 3)
{
	char *shared = bed_pages(3, MAP_SHARED);
	const struct iovec pieces[] = { { shared + 2 * PAGE, PAGE },
					{ shared, PAGE } };
	const struct fi_rdmastor_map_attr attr = request(pieces, 2,
							 FI_RDMASTOR_WAY_ALIAS);

	open_pair();
	exercise(&attr);
	cr_assert_eq(mmap(shared, 3 * PAGE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		     shared);
	exercise(&attr);
	cr_assert_eq(bed_counters(owner).alias_hits, 0);
}

BED_WINDOW_TEST(mappings, bytes_that_no_peer_wrote_keep_their_values, 3)
{
	open_pair();
	for (enum means means = BY_MERGE; means < MEANS; means++) {
		struct exposure memory = exposure_new(owner, means, means);
		char *start = memory.pieces->iov_base, first = *start;
		struct bed_op *write;

		exposure_open(&memory, FI_REMOTE_WRITE);
		memory.chunks->len = 1;
		write = bed_write(peer, owner, memory.chunks, 1,
				  FI_DELIVERY_COMPLETE, 100);
		bed_wait(write);
		exposure_close(&memory);
		bed_check(start, 1, 100);
		*start = first;
		exposure_check(&memory, means);
	}
}

BED_TEST(mappings, read_only_pieces_are_never_written_back, 3)
{
	char *own = bed_pages(3, MAP_PRIVATE);
	const struct iovec pieces[] = { { own + 2 * PAGE, PAGE },
					{ own, PAGE } };
	struct fi_rdmastor_map_attr attr = request(pieces, 2,
						   FI_RDMASTOR_WAY_BOUNCE);
	struct fi_rdmastor_mapping *mapping;

	open_pair();
	bed_fill_pieces(pieces, 2, 1);
	cr_assert(!mprotect(own, 3 * PAGE, PROT_READ));
	attr.access = FI_REMOTE_READ;
	attr.max_chunks = 2;
	for (; attr.way <= FI_RDMASTOR_WAY_CHUNKS; attr.way++) {
		BED_MUST(pools->map(owner->domain, &attr, &mapping));
		bed_check_remote(peer, owner, mapping->chunks,
				 mapping->chunk_count, 1);
		BED_MUST(pools->release(mapping));
	}
}

BED_WINDOW_TEST(mappings, exhaustion_is_eagain_until_one_is_released, 3)
{
	const struct iovec piece = { bed_zeros(8), 8 };
	struct fi_rdmastor_map_attr attr = request(&piece, 1,
						   FI_RDMASTOR_WAY_AUTO);
	struct fi_rdmastor_mapping *mappings[3];

	bed_set("FMR_MAPPINGS", "2");
	open_pair();
	attr.access = FI_REMOTE_READ;
	BED_MUST(pools->map(owner->domain, &attr, &mappings[0]));
	BED_MUST(pools->map(owner->domain, &attr, &mappings[1]));
	cr_assert_eq(pools->map(owner->domain, &attr, &mappings[2]),
		     -FI_EAGAIN);
	cr_assert_eq(bed_counters(owner).mappings_open, 2);

	BED_MUST(pools->release(mappings[0]));
	BED_MUST(pools->map(owner->domain, &attr, &mappings[2]));
	BED_MUST(pools->release(mappings[1]));
	BED_MUST(pools->release(mappings[2]));
	cr_assert_eq(bed_counters(owner).mappings_open, 0);
}

#define EXPECT_INVALID(field, value)                                      \
	do {                                                              \
		struct fi_rdmastor_map_attr attr_ = good;                 \
		attr_.field = (value);                                    \
		cr_expect_eq(pools->map(owner->domain, &attr_, &mapping), \
			     -FI_EINVAL, "%s = %s", #field, #value);      \
	} while (0)

BED_TEST(mappings, bad_arguments_are_refused, 1)
{
	struct iovec *pieces = bed_zeros((MAX_PIECES + 1) * sizeof(*pieces));
	const struct fi_rdmastor_map_attr good = request(pieces, 2,
							 FI_RDMASTOR_WAY_AUTO);
	char *buf = bed_zeros(MAX_PIECES + 1);
	const struct iovec with_empty[] = { { buf, 1 }, { buf + 1, 0 } };
	const struct iovec wrapping[] = { { buf, SIZE_MAX }, { buf, 2 } };
	struct fi_rdmastor_mapping *mapping;

	open_pair();
	for (size_t i = 0; i <= MAX_PIECES; i++)
		pieces[i] = (struct iovec){ buf + i, 1 };
	EXPECT_INVALID(piece_count, 0);
	EXPECT_INVALID(piece_count, MAX_PIECES + 1);
	EXPECT_INVALID(pieces, NULL);
	EXPECT_INVALID(pieces, with_empty);
	EXPECT_INVALID(pieces, wrapping);
	EXPECT_INVALID(access, 0);
	EXPECT_INVALID(access, FI_REMOTE_READ | FI_SEND);
	EXPECT_INVALID(way, FI_RDMASTOR_WAY_CHUNKS + 1);
	EXPECT_INVALID(way, UINT64_C(1) << 32);
	EXPECT_INVALID(size, sizeof(good) - 1);
	exercise(&good);
}

BED_TEST(mappings, a_newer_callers_extra_members_must_be_zero, 1)
{
	const struct iovec piece = { bed_zeros(8), 8 };
	struct {
		struct fi_rdmastor_map_attr attr;
		char future[8];
	} newer = { .attr = request(&piece, 1, FI_RDMASTOR_WAY_AUTO) };
	struct fi_rdmastor_mapping *mapping;

	open_pair();
	newer.attr.size = sizeof(newer);
	exercise(&newer.attr);
	newer.future[7] = 1;
	cr_assert_eq(pools->map(owner->domain, &newer.attr, &mapping),
		     -FI_EINVAL);
}
