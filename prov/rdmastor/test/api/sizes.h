/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Message sizes for the tests. */
#ifndef RS_API_SIZES_H
#define RS_API_SIZES_H

#include "bed/bed.h"

#define INJECT_SIZE (4 * KIB)
#define FRAME_SIZE (16 * KIB)
#define EAGER_LIMIT (48 * KIB)
#define LARGE (64 * KIB)

#define AROUND(size) (size) - 1, (size), (size) + 1

/* One for each way in which a message may travel. */
#define EACH_KIND 0, 8, INJECT_SIZE, 40 * KIB, LARGE

#define EACH_THRESHOLD                                              \
	0, 1, AROUND(256), AROUND(INJECT_SIZE), AROUND(FRAME_SIZE), \
		AROUND(2 * FRAME_SIZE), AROUND(EAGER_LIMIT), MIB + 1

/* Calls @test with each of the sizes that follow. */
#define WITH_SIZES(test, ...)                                     \
	do {                                                      \
		const size_t sizes_[] = { __VA_ARGS__ };          \
		for (size_t i_ = 0; i_ < BED_COUNT(sizes_); i_++) \
			test(sizes_[i_]);                         \
	} while (0)

#endif
