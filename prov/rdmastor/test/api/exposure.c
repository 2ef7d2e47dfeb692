/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "api/exposure.h"

#include <string.h>

#define FILLER 0x5a

static void take_pages(struct exposure *exposure)
{
	struct bed_node *owner = exposure->owner;

	if (exposure->means == BY_ALIAS_OF_POOL) {
		BED_MUST(bed_pools(owner)->alloc_pages(
			owner->domain, exposure->pages, EXPOSURE_PAGES));
	} else {
		char *start = bed_pages(EXPOSURE_PAGES,
					exposure->means == BY_ALIAS_OF_OWN ?
						MAP_SHARED :
						MAP_PRIVATE);

		for (size_t i = 0; i < EXPOSURE_PAGES; i++)
			exposure->pages[i] = start + i * PAGE;
	}
	for (size_t i = 0; i < EXPOSURE_PAGES; i++)
		memset(exposure->pages[i], FILLER, PAGE);
}

static void add_piece(struct exposure *exposure, size_t page, size_t offset,
		      size_t len)
{
	exposure->pieces[exposure->piece_count++] =
		(struct iovec){ (char *)exposure->pages[page] + offset, len };
}

static void lay_out(struct exposure *exposure)
{
	switch (exposure->means) {
	case BY_MR_REG:
	case BY_GRANT:
		add_piece(exposure, 1, 100, 2 * PAGE);
		break;
	case BY_MERGE:
		add_piece(exposure, 1, 100, 1);
		add_piece(exposure, 1, 101, PAGE);
		add_piece(exposure, 2, 101, 200);
		break;
	case BY_ALIAS_OF_POOL:
	case BY_ALIAS_OF_OWN:
		add_piece(exposure, 5, 100, PAGE - 100);
		add_piece(exposure, 1, 0, PAGE);
		add_piece(exposure, 3, 0, 200);
		break;
	default:
		add_piece(exposure, 5, 100, 1000);
		add_piece(exposure, 1, 7, PAGE + 9);
		add_piece(exposure, 3, 1, 200);
	}
}

struct exposure exposure_new(struct bed_node *owner, enum means means,
			     uint64_t id)
{
	struct exposure exposure = { .owner = owner, .means = means };

	take_pages(&exposure);
	lay_out(&exposure);
	bed_fill_pieces(exposure.pieces, exposure.piece_count, id);
	return exposure;
}

static void keep(struct exposure *exposure, void *handle,
		 const struct fi_rma_iov *chunks, size_t count)
{
	cr_assert_eq(count, exposure->means == BY_CHUNKS ? EXPOSURE_PIECES : 1);
	memcpy(exposure->chunks, chunks, count * sizeof(*chunks));
	exposure->chunk_count = count;
	exposure->handle = handle;
}

static void open_region(struct exposure *exposure, uint64_t access)
{
	const struct iovec *pieces = exposure->pieces;
	struct bed_region *region;

	if (exposure->means == BY_MR_REG)
		region = bed_register(exposure->owner, pieces->iov_base,
				      pieces->iov_len, access);
	else
		region = bed_register_pieces(exposure->owner, pieces,
					     exposure->piece_count, access);
	keep(exposure, region, &region->chunk, 1);
}

static void open_window(struct exposure *exposure, uint64_t access)
{
	struct bed_node *owner = exposure->owner;
	struct fi_rdmastor_window *window;

	BED_MUST(bed_pools(owner)->grant(
		owner->domain, exposure->pieces->iov_base,
		exposure->pieces->iov_len, access, &window));
	keep(exposure, window, &window->chunk, 1);
}

static void open_mapping(struct exposure *exposure, uint64_t access)
{
	static const enum fi_rdmastor_way ways[MEANS] = {
		[BY_MERGE] = FI_RDMASTOR_WAY_MERGE,
		[BY_ALIAS_OF_POOL] = FI_RDMASTOR_WAY_ALIAS,
		[BY_ALIAS_OF_OWN] = FI_RDMASTOR_WAY_ALIAS,
		[BY_BOUNCE] = FI_RDMASTOR_WAY_BOUNCE,
		[BY_CHUNKS] = FI_RDMASTOR_WAY_CHUNKS,
	};
	const struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = exposure->pieces,
		.piece_count = exposure->piece_count,
		.access = access,
		.max_chunks = EXPOSURE_PIECES,
		.way = ways[exposure->means],
	};
	struct bed_node *owner = exposure->owner;
	struct fi_rdmastor_mapping *mapping;

	BED_MUST(bed_pools(owner)->map(owner->domain, &attr, &mapping));
	cr_assert_eq(mapping->way, attr.way);
	keep(exposure, mapping, mapping->chunks, mapping->chunk_count);
}

void exposure_open(struct exposure *exposure, uint64_t access)
{
	if (exposure->means <= BY_MR_REGV)
		open_region(exposure, access);
	else if (exposure->means == BY_GRANT)
		open_window(exposure, access);
	else
		open_mapping(exposure, access);
}

void exposure_close(struct exposure *exposure)
{
	if (exposure->means <= BY_MR_REGV)
		bed_deregister(exposure->handle);
	else if (exposure->means == BY_GRANT)
		BED_MUST(bed_pools(exposure->owner)->revoke(exposure->handle));
	else
		BED_MUST(bed_pools(exposure->owner)->release(exposure->handle));
}

void exposure_check(const struct exposure *exposure, uint64_t id)
{
	const struct iovec *pieces = exposure->pieces;
	char *filled = memset(bed_zeros(PAGE), FILLER, PAGE);

	bed_check_pieces(pieces, exposure->piece_count, id);

	/* With the pieces filled too for a moment, all pages must be alike. */
	for (size_t i = 0; i < exposure->piece_count; i++)
		memset(pieces[i].iov_base, FILLER, pieces[i].iov_len);
	for (size_t i = 0; i < EXPOSURE_PAGES; i++)
		cr_assert(!memcmp(exposure->pages[i], filled, PAGE),
			  "means %d: page %zu has changed outside the pieces",
			  exposure->means, i);
	bed_fill_pieces(pieces, exposure->piece_count, id);
}

bool exposure_windows_grow(const struct bed_node *owner)
{
	return strstr(owner->info->domain_attr->name, "mlx5");
}
