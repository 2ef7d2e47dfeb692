/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nvme/identify.h"

#include <inttypes.h>

#include <nvme/util.h>

#include "lib/nvme/queue.h"

#define SMALLEST_BLOCK_SHIFT 9
#define LARGEST_BLOCK_SHIFT 30
/* The Command Quiesce Time in the Identify data, which libnvme 1.3 lacks. */
#define CQT_AT 386
/* In tenths of a second. A coarser keep-alive timer is not believed. */
#define MAX_KAS 1200U

/* The limit is a power of two of the smallest pages, and 0 stands for none. */
size_t transfer_limit(const struct controller_facts *facts)
{
	uint64_t shift = 12 + NVME_CAP_MPSMIN(facts->capabilities) +
			 facts->identity.mdts;

	if (!facts->identity.mdts || shift >= 32)
		return NVME_MAX_TRANSFER;
	return MIN((size_t)1 << shift, NVME_MAX_TRANSFER);
}

size_t capsule_limit(const struct controller_facts *facts)
{
	const struct nvme_id_ctrl *identity = &facts->identity;
	const size_t size = 16 * (size_t)le32toh(identity->ioccsz);

	if (identity->icdoff || size < COMMAND_SIZE ||
	    !(le32toh(identity->sgls) & NVME_CTRL_SGLS_OFFSET))
		return 0;
	return MIN(size, LINK_MAX_REQUEST) - COMMAND_SIZE;
}

/*
 * The base specification's bound: the controller notices within twice its
 * keep-alive timeout, or thrice if any traffic counts, and then needs CQT.
 */
double quiesce_time(const struct controller_facts *facts, uint32_t keep_alive)
{
	const struct nvme_id_ctrl *identity = &facts->identity;
	unsigned int step = MIN(MAX(le16toh(identity->kas), 1U), MAX_KAS);
	unsigned int tenths = roundup(keep_alive * 10, step);
	bool counts_traffic = le32toh(identity->ctratt) &
			      NVME_CTRL_CTRATT_TBKAS;
	uint16_t cqt;

	if (!tenths)
		return INFINITY;
	memcpy(&cqt, (const char *)identity + CQT_AT, sizeof(cqt));
	return (counts_traffic ? 3 : 2) * (tenths / 10.0) +
	       le16toh(cqt) / 1000.0;
}

int read_namespace(struct namespace_facts *facts, int status,
		   const struct nvme_id_ns *said, const char *nqn,
		   struct error *error)
{
	const uint64_t blocks = le64toh(said->nsze);
	const struct nvme_lbaf *format;
	uint8_t index;

	if (status == NVME_SC_INVALID_NS || (!status && !blocks))
		return error_set(error, ENOENT, "%s has no namespace %" PRIu32,
				 nqn, facts->nsid);
	if (status)
		return explain_nvme_status(error, status,
					   "identify the namespace");
	nvme_id_ns_flbas_to_lbaf_inuse(said->flbas, &index);
	format = &said->lbaf[index];
	if (index > said->nlbaf || format->ds < SMALLEST_BLOCK_SHIFT ||
	    format->ds > LARGEST_BLOCK_SHIFT ||
	    blocks > (uint64_t)INT64_MAX >> format->ds)
		return error_set(error, EPROTO,
				 "%s describes an impossible namespace", nqn);

	*facts = (struct namespace_facts){
		.nsid = facts->nsid,
		.ana_group = le32toh(said->anagrpid),
		.size = blocks << format->ds,
		.block_size = 1U << format->ds,
		.has_metadata = format->ms,
		.is_read_only = said->nsattr & NVME_NS_NSATTR_WRITE_PROTECTED,
	};
	memcpy(facts->names.nguid, said->nguid, sizeof(said->nguid));
	memcpy(facts->names.eui64, said->eui64, sizeof(said->eui64));
	return 0;
}

void read_uuid(struct namespace_facts *facts,
	       const uint8_t list[NVME_IDENTIFY_DATA_SIZE])
{
	const size_t head = sizeof(struct nvme_ns_id_desc);
	const size_t len = sizeof(facts->names.uuid);

	/* Each starts with its type and its length. */
	for (size_t at = 0;
	     at + head + len <= NVME_IDENTIFY_DATA_SIZE && list[at];
	     at += head + list[at + 1])
		if (list[at] == NVME_NIDT_UUID && list[at + 1] == len)
			memcpy(facts->names.uuid, list + at + head, len);
}

uint8_t read_ana_state(const uint8_t *log, size_t len, uint32_t group)
{
	struct nvme_ana_group_desc entry;
	struct nvme_ana_log head;
	size_t at = sizeof(head);

	memcpy(&head, log, sizeof(head));
	for (unsigned int left = le16toh(head.ngrps);
	     left && at + sizeof(entry) <= len; left--) {
		memcpy(&entry, log + at, sizeof(entry));
		if (le32toh(entry.grpid) == group)
			return entry.state & 0xf;
		at += sizeof(entry) + 4 * (size_t)le32toh(entry.nnsids);
	}
	return 0;
}
