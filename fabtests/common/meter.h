/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What a piece of work costs: its time, and where the machine can count them,
 * its instructions in user space. $RS_USER_COUNTER names a file that begins
 * with that count; see scripts/lib/counting.sh.
 */
#ifndef FT_METER_H
#define FT_METER_H

#include <stdbool.h>
#include <stdint.h>

struct ft_reading {
	uint64_t ns;
	/* Of all processes. It stays zero unless ft_meter_counts(). */
	uint64_t user;
};

bool ft_meter_counts(void);
struct ft_reading ft_meter_read(void);
struct ft_reading ft_meter_since(struct ft_reading start);

#endif
