/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A namespace as a volume.
 *
 * When the connection is lost, a new controller takes over, if it has the very
 * same namespace. Commands that were under way come back with nothing done, and
 * so are made again. Writes that were not flushed count as lost.
 *
 * The old controller may not have noticed, and may yet carry out a write that
 * it holds, over whatever is written later. So nothing goes on until its
 * keep-alive timer must have stopped it.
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
		struct retries retries;
	} asked[MAX_DEPTH];
	unsigned int lost;
	bool has_unflushed, lost_writes;
	/* When to stop reconnecting; 0 if the last command was answered. */
	double give_up_at;
	/* How often that has been put off since. */
	unsigned int renewals;
	/* Until when a lost controller may carry out writes. */
	double quiet_at;
};

/* Close it even if this fails. */
int nvme_volume_open(struct nvme_volume *disk,
		     const struct controller_params *params, uint32_t nsid,
		     unsigned int depth, enum fi_rdmastor_way way);
/* Adds to a failure for how long a write may still land, if one may. */
void nvme_volume_warn(const struct nvme_volume *disk);
void nvme_volume_close(struct nvme_volume *disk);

#endif
