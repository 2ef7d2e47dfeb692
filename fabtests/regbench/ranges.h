/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Measures registering one range of memory and letting go of it. */
#ifndef FT_REGBENCH_RANGES_H
#define FT_REGBENCH_RANGES_H

#include "common/endpoint.h"

enum range_call {
	RANGE_VERBS,
	RANGE_LOCAL,
	RANGE_REMOTE,
	RANGE_GRANT,
};

struct range_case {
	const char *name;
	const char *summary;
	enum range_call call;
	size_t size;	/* 0 is a page */
	size_t entries; /* ranges that take turns; 0 is a new one each time */
	size_t calls;	/* in a sample */
};

/* Returns the median nanoseconds for one call and its undoing. */
double range_measure(const struct range_case *shape,
		     const struct ft_endpoint_options *options);

#endif
