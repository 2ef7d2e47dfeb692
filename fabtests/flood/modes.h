/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the two processes do to each other. */
#ifndef FT_FLOOD_MODES_H
#define FT_FLOOD_MODES_H

#include "flood/flow.h"
#include "flood/process.h"

struct flood {
	const struct flood_mode *mode;
	struct flow_config flow;
	size_t messages; /* in each flow and direction */
	unsigned int threads;
};

struct flood_mode {
	const char *name;
	const char *summary;
	void (*run)(struct process *process, const struct flood *flood);
	bool threaded;
};

/* The first is the default, and one with no name ends the table. */
extern const struct flood_mode flood_modes[];

#endif
