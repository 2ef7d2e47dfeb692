/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NVMe over Fabrics target in memory, with one namespace behind a volatile
 * cache. A script's operations are the opcodes, with ADMIN added on that queue.
 * It stands in for nvmf/keepalive.c too, since the wire has one thread.
 */
#ifndef UTIL_TEST_NVME_TARGET_H
#define UTIL_TEST_NVME_TARGET_H

#include "nvmf/queue.h"
#include "test/bed.h"

#define ADMIN 0x100
#define BLOCK 512
#define KEEP_ALIVE 4
#define DISK_SIZE (256 * KIB)

extern struct nvme_target {
	uint8_t mdts;
	/* Entries in a queue, less one. */
	uint16_t mqes;
	uint16_t maxcmd;
	/* As in the Identify data. */
	uint32_t ctratt;
	uint16_t kas, cqt;
	bool is_read_only;
	/* The first byte of the namespace's UUID. */
	uint8_t uuid;
	uint32_t active_list[4];
	/* Called before each command is served. */
	void (*prepare)(void);

	struct nvmf_discovery_log *log;
	struct nvmf_disc_log_entry *entries;

	/* What was last written to CC. */
	uint32_t configuration;
	size_t longest_transfer;
	char cache[DISK_SIZE], disk[DISK_SIZE];
} nvmet;

/* The disk is then zeroed, and the discovery log empty. */
void nvmet_reset(uint64_t seed);
void nvmet_announce(const char *nqn, uint8_t subtype, uint8_t transport);

#endif
