/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs rdmastor-nvme's commands against the fake target. */
#ifndef UTIL_TEST_NVME_CLIENT_H
#define UTIL_TEST_NVME_CLIENT_H

#include "common/source.h"
#include "nvmf/commands.h"
#include "test/nvme_target.h"

/* At first with the file LOCAL, and 4 requests of 16 KiB. */
extern struct nvme_job nvme_job;

void reset_nvme(uint64_t seed);
void set_up_nvme(void);

/* Asserts that LOCAL has the range after success, and is as it was otherwise.
 */
int read_disk(uint64_t offset, uint64_t len);
/*
 * Writes sample(@len) to a zeroed disk, from a pipe if the job's file is "-".
 * Asserts that after success the range is durable, and nothing else changed.
 */
int write_disk(uint64_t offset, size_t len);

#endif
