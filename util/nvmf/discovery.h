/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The discovery log, which lists what a target serves. */
#ifndef UTIL_NVMF_DISCOVERY_H
#define UTIL_NVMF_DISCOVERY_H

#include "nvmf/controller.h"

struct discovery {
	size_t count;
	/* The caller frees them. */
	struct nvmf_disc_log_entry *entries;
};

/* It ignores the NQN in @params. */
int discover(struct controller_params params, struct discovery *log);
/* Fails unless the log has exactly one subsystem on RDMA. */
int discover_only_subsystem(const struct controller_params *params,
			    char nqn[NVME_NQN_LENGTH + 1]);

/* Makes a string of a field that may be padded, and need not be terminated. */
void field_text(char *text, const char *field, size_t size);

#endif
