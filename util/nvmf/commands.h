/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What rdmastor-nvme does once it has found the target. */
#ifndef UTIL_NVMF_COMMANDS_H
#define UTIL_NVMF_COMMANDS_H

#include <stdio.h>

#include "common/bench.h"
#include "lib/nvme/nvme.h"

struct nvme_job {
	/* Its NSID is 0 if none was named. Its depth is the pace's. */
	struct nvme_params params;
	uint64_t offset;
	/* SIZE_UNKNOWN if none was given. */
	uint64_t length;
	const char *file;
	struct pace pace;
	/* Only its count, its seconds, and whether it is random. */
	struct bench bench;
	bool bench_writes;
	/* Where JSON goes, if it was asked for. */
	FILE *json;
	/* As nvme-cli does, discover then puts its array in an object. */
	bool wraps_records;
};

int nvme_get(const struct nvme_job *job);
int nvme_put(const struct nvme_job *job);
int nvme_bench(const struct nvme_job *job);
/* describe.c */
int nvme_list_subsystems(const struct nvme_job *job);
int nvme_describe(const struct nvme_job *job);
/* Sets the NQN. Fails unless there is exactly one subsystem on RDMA. */
int nvme_choose_subsystem(struct nvme_params *params);

#endif
