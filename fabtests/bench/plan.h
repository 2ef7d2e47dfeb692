/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The sizes and counts that a command line asks for. rdmastor-floor shares
 * them with rdmastor-bench, so that the same options give the same work.
 */
#ifndef FT_BENCH_PLAN_H
#define FT_BENCH_PLAN_H

#include "bench/cases.h"

#define MAX_SIZES 256
#define PLAN_OPTIONS "S:W:I:w:v"
#define PLAN_USAGE                                                              \
	"  -S SIZE         bytes in a message, with an optional k, m or g;\n"   \
	"                  or a list with commas; or all\n"                     \
	"  -W WINDOW       messages under way at once\n"                        \
	"  -I COUNT        messages in a sample, rounded up to whole windows\n" \
	"  -w COUNT        messages to warm up with (two samples)\n"            \
	"  -v              verify every byte, which adds to the cost\n"

struct plan {
	size_t sizes[MAX_SIZES];
	size_t size_count; /* at least one, which may be UNSET */
	/* Each is UNSET, or overrides the cases. */
	size_t window, iterations, warm_up;
	bool verify;
};

void plan_init(struct plan *plan);

/* Returns false if @option is not one of PLAN_OPTIONS. */
bool plan_take_option(struct plan *plan, int option, const char *value);

/* What the plan makes of a case's own @shape, at one of its sizes. */
struct shape plan_shape(const struct plan *plan, struct shape shape,
			size_t size);

#endif
