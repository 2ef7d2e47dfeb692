/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a process holds, and whether that grows over a run. */
#ifndef SOAK_FOOTPRINT_H
#define SOAK_FOOTPRINT_H

#include <stdbool.h>
#include <stddef.h>

enum gauge {
	RESIDENT,
	HEAP,
	PINNED,
	MAPPINGS,
	DESCRIPTORS,
	GAUGES
};

struct footprint {
	size_t levels[GAUGES];
};

struct footprint footprint_of_self(void);

/* Each prints its columns, without ending the line. */
void footprint_print_titles(void);
void footprint_print(const struct footprint *footprint);

/* Compares the last quarter of the samples with the second, and says how. */
bool footprint_is_flat(unsigned int member, const struct footprint *samples,
		       size_t count);

#endif
