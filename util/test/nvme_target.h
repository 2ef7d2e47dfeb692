/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NVMe over Fabrics target in memory, with one namespace behind a volatile
 * cache. A script's operations are the opcodes, with ADMIN added on that queue.
 * Each path has a controller of its own.
 */
#ifndef UTIL_TEST_NVME_TARGET_H
#define UTIL_TEST_NVME_TARGET_H

#include "lib/nvme/nvme.h"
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
	bool is_read_only, has_no_cache;
	/* Data in a capsule, and the I/O queues that it grants. */
	size_t capsule_room;
	uint16_t queues;
	/* By path: the first byte of the namespace's UUID, and its ANA state.
	 */
	uint8_t uuid[WIRE_PATHS], ana_state[WIRE_PATHS];
	uint32_t active_list[4];
	/* Called before each command is served. */
	void (*prepare)(void);

	struct nvmf_discovery_log *log;
	struct nvmf_disc_log_entry *entries;

	/* What was last written to CC. */
	uint32_t configuration;
	size_t longest_transfer;
	/* Reads and writes that were carried out. */
	unsigned int by_path[WIRE_PATHS], by_queue[NVME_MAX_QUEUES + 1];
	char cache[DISK_SIZE], disk[DISK_SIZE];
} nvmet;

/* The disk is then zeroed, and the discovery log empty. */
void nvmet_reset(uint64_t seed);
void nvmet_announce(const char *nqn, uint8_t subtype, uint8_t transport);

#endif
