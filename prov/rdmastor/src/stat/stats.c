/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stat/stats.h"

#include <inttypes.h>
#include <stdio.h>

void rs_stats_print(const struct rs_stats *stats, const char *owner)
{
	/* One call, so that the lines of several processes do not mingle. */
#define FORMAT(name) " " #name "=%" PRIu64
#define VALUE(name) , stats->name
	fprintf(stderr, "rdmastor: counters %s" RS_COUNTERS(FORMAT) "\n",
		owner RS_COUNTERS(VALUE));
}
