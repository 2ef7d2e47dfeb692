/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A namespace as a volume.
 *
 * When the connection is lost, a new controller takes over, if it has the very
 * same namespace. Commands that were under way come back with nothing done, and
 * so are made again. Writes that were not flushed count as lost.
 */
#ifndef UTIL_NVMF_VOLUME_H
#define UTIL_NVMF_VOLUME_H

#include "nvmf/namespace.h"

struct nvme_volume {
	struct volume volume;
	struct controller_params params;
	struct controller controller;
	struct namespace_facts facts;
	char serial[20];
	unsigned int depth;
	enum fi_rdmastor_way way;

	struct {
		/* NULL unless it is under way. */
		struct io *io;
		size_t len;
		bool is_lost;
	} asked[MAX_DEPTH];
	unsigned int lost;
	bool has_unflushed, lost_writes;
	/* When to stop reconnecting; 0 if the last command was answered. */
	double give_up_at;
};

/* Close it even if this fails. */
int nvme_volume_open(struct nvme_volume *disk,
		     const struct controller_params *params, uint32_t nsid,
		     unsigned int depth, enum fi_rdmastor_way way);
void nvme_volume_close(struct nvme_volume *disk);

#endif
