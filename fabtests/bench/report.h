/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Prints results, each as soon as it is known. */
#ifndef FT_BENCH_REPORT_H
#define FT_BENCH_REPORT_H

#include "bench/cases.h"

enum format {
	TABLE,
	WIDE_TABLE,
	JSON
};

void report_heading(enum format format, const struct fi_info *info);
void report(enum format format, const struct fi_info *info,
	    const struct shape *shape, const struct result *result);

#endif
