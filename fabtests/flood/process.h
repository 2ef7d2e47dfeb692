/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Two processes with an endpoint each, and a socket to keep them in step. */
#ifndef FT_FLOOD_PROCESS_H
#define FT_FLOOD_PROCESS_H

#include "common/endpoint.h"

struct process {
	unsigned int side; /* 0 or 1 */
	int socket;
	struct ft_endpoint endpoint;
	fi_addr_t peer;
};

/* Runs @body in both, and says whether both succeeded. */
bool process_run_pair(const struct ft_endpoint_options *options,
		      void (*body)(struct process *, const void *),
		      const void *argument);

void process_signal(const struct process *process);
bool process_signalled(const struct process *process);

/* Waits for the other's signal, and makes no libfabric call meanwhile. */
void process_sleep(const struct process *process);

#endif
