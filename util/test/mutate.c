/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/mutate.h"

#include <endian.h>
#include <stdlib.h>

#include "test/bed.h"

#define SEEDS 500

static unsigned int pieces, victim;

/* NVMe's structures are mostly zeros that nothing reads. */
static size_t pick_word(const uint32_t *words, size_t count)
{
	size_t at = pick(count);

	for (size_t tries = pick(3) * count; tries && !words[at]; tries--)
		at = pick(count);
	return at;
}

static void damage(void *bytes, size_t *len)
{
	static const uint32_t edges[] = { 0,	  1,	     2,
					  4,	  65,	     1025,
					  0xffff, INT32_MAX, UINT32_MAX };
	uint32_t *word = bytes;

	if (++pieces != victim)
		return;
	word += pick_word(bytes, *len / 4);
	switch (pick(8)) {
	case 0:
		*len = pick(*len);
		break;
	case 1:
		*len += 1 + pick(2 * LINK_MAX_REPLY);
		break;
	case 2:
	case 3:
	case 4:
		*word = htobe32(edges[pick(ARRAY_SIZE(edges))]);
		break;
	default:
		*word ^= 1U << pick(32);
	}
}

void mutate(void (*reset)(uint64_t seed), int (*trial)(unsigned int seed))
{
	const char *more = getenv("RS_MUTATIONS");
	const unsigned long seeds = more ? strtoul(more, NULL, 0) : SEEDS;
	unsigned int total = 0, failures = 0;

	/* Seed 0 damages nothing, and counts what there is to damage. */
	for (unsigned int seed = 0; seed <= seeds; seed++) {
		reset(seed);
		wire.tamper = damage;
		pieces = 0;
		victim = total ? 1 + seed % total : 0;
		failures += trial(seed) != 0;
		cr_assert(seed || !failures, "%s", reason());
		total = seed ? total : pieces;
	}
	cr_assert_gt(failures, seeds / 20, "the damage goes unnoticed");
}
