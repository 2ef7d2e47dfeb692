/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Measures the FMR pool: a client maps a page list, its peer reads all of it
 * with one fi_readmsg(), and the client releases it.
 */
#ifndef FT_REGBENCH_MAPPINGS_H
#define FT_REGBENCH_MAPPINGS_H

#include "common/endpoint.h"
#include "regbench/lists.h"

#define WAY_COUNT (FI_RDMASTOR_WAY_CHUNKS + 1)

/* Costs are median nanoseconds for one mapping. */
struct mapping_result {
	double client;
	double whole;		 /* with the peer's read */
	size_t taken[WAY_COUNT]; /* mappings in all samples; none if it does not
				    apply */
};

/*
 * Measures each way, and the automatic choice, for lists of @length pages.
 * @calls is the mappings in a sample, or 0 for as many as it takes.
 */
void mappings_measure(const struct list_layout *layout, size_t length,
		      size_t calls, const struct ft_endpoint_options *options,
		      struct mapping_result results[WAY_COUNT]);

#endif
