/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads what a controller says of itself and of a namespace. */
#ifndef LIB_NVME_IDENTIFY_H
#define LIB_NVME_IDENTIFY_H

#include "lib/error.h"
#include "lib/nvme/nvme.h"

/* Pinning more for one command gains nothing. */
#define NVME_MAX_TRANSFER (4 * MIB)

size_t transfer_limit(const struct controller_facts *facts);
/* Of an I/O command's data, in its capsule. */
size_t capsule_limit(const struct controller_facts *facts);
/*
 * For how many seconds after its host has gone it may still carry out commands.
 * Without a keep-alive timeout that is INFINITY.
 */
double quiesce_time(const struct controller_facts *facts, uint32_t keep_alive);

/* From the status and the data of Identify. facts->nsid has been set. */
int read_namespace(struct namespace_facts *facts, int status,
		   const struct nvme_id_ns *said, const char *nqn,
		   struct error *error);
/* From the list of its identifiers. */
void read_uuid(struct namespace_facts *facts,
	       const uint8_t list[NVME_IDENTIFY_DATA_SIZE]);
/* From the start of the ANA log. Gives 0 if the group is not there. */
uint8_t read_ana_state(const uint8_t *log, size_t len, uint32_t group);

#endif
