/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/namespace.h"

#include <inttypes.h>
#include <string.h>

#include <nvme/util.h>

#define SMALLEST_BLOCK_SHIFT 9
#define LARGEST_BLOCK_SHIFT 30

/* Controllers before NVMe 1.3 have no such list, which is no failure. */
static int find_uuid(struct controller *controller,
		     struct namespace_facts *facts)
{
	const size_t head = sizeof(struct nvme_ns_id_desc);
	const size_t len = sizeof(facts->names.uuid);
	uint8_t list[NVME_IDENTIFY_DATA_SIZE];
	int status = controller_identify(
		controller, NVME_IDENTIFY_CNS_NS_DESC_LIST, facts->nsid, list);

	/* Each starts with its type and its length. */
	for (size_t at = 0;
	     !status && at + head + len <= sizeof(list) && list[at];
	     at += head + list[at + 1])
		if (list[at] == NVME_NIDT_UUID && list[at + 1] == len)
			memcpy(facts->names.uuid, list + at + head, len);
	return MIN(status, 0);
}

int namespace_describe(struct controller *controller, uint32_t nsid,
		       struct namespace_facts *facts)
{
	struct nvme_id_ns said;
	int status = controller_identify(controller, NVME_IDENTIFY_CNS_NS, nsid,
					 &said);
	uint64_t blocks = le64toh(said.nsze);
	const struct nvme_lbaf *format;
	uint8_t index;

	if (status == NVME_SC_INVALID_NS || (!status && !blocks))
		return fail("%s has no namespace %" PRIu32,
			    controller->params.nqn, nsid);
	if (status)
		return nvme_check(status, "identify the namespace");
	nvme_id_ns_flbas_to_lbaf_inuse(said.flbas, &index);
	format = &said.lbaf[index];
	if (index > said.nlbaf || format->ds < SMALLEST_BLOCK_SHIFT ||
	    format->ds > LARGEST_BLOCK_SHIFT ||
	    blocks > (uint64_t)INT64_MAX >> format->ds)
		return fail("%s describes an impossible namespace",
			    controller->params.fabric->name);

	*facts = (struct namespace_facts){
		.nsid = nsid,
		.size = blocks << format->ds,
		.block_size = (size_t)1 << format->ds,
		.has_metadata = format->ms,
		.is_read_only = said.nsattr & NVME_NS_NSATTR_WRITE_PROTECTED,
	};
	memcpy(facts->names.nguid, said.nguid, sizeof(said.nguid));
	memcpy(facts->names.eui64, said.eui64, sizeof(said.eui64));
	return find_uuid(controller, facts);
}
