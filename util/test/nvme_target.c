/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/nvme_target.h"

#include <stdio.h>

#define MAX_ENTRIES 15
#define CONTROLLER_ID 7
#define CQT_AT 386
#define ANA_GROUP 2
#define KEY_TO_INVALIDATE 0x4f
#define IN_CAPSULE 1

struct capsule {
	uint8_t opcode, flags;
	__le16 id;
	__le32 nsid;
	uint8_t unused[16];
	__le64 addr, segment;
	__le32 words[6];
};

struct task {
	uint32_t nsid, words[6];
	struct fi_rma_iov data;
	/* NULL unless the data is there. */
	const void *in_capsule;
	unsigned int path, queue;
	uint64_t result;
};

struct nvme_target nvmet;

static union {
	struct nvmf_discovery_log header;
	/* The header is as long as an entry. */
	struct nvmf_disc_log_entry entries[1 + MAX_ENTRIES];
} discovery_log;

static int give(const struct task *task, void *bytes, size_t len)
{
	cr_assert_eq(task->data.len, len);
	if (wire.tamper)
		wire.tamper(bytes, &len);
	memcpy(reach(&task->data, FI_REMOTE_WRITE), bytes,
	       MIN(len, task->data.len));
	return 0;
}

static const void *take(const struct task *task)
{
	return task->in_capsule ? task->in_capsule :
				  reach(&task->data, FI_REMOTE_READ);
}

static int serve_identify(const struct task *task)
{
	union {
		struct nvme_id_ctrl controller;
		struct nvme_id_ns space;
		struct nvme_ns_list list;
		uint8_t names[NVME_IDENTIFY_DATA_SIZE];
	} said = { .names = { 0 } };

	if (task->words[0] == NVME_IDENTIFY_CNS_CTRL) {
		memset(said.controller.sn, 's', sizeof(said.controller.sn));
		said.controller.mdts = nvmet.mdts;
		said.controller.maxcmd = htole16(nvmet.maxcmd);
		said.controller.ctratt = htole32(nvmet.ctratt);
		said.controller.kas = htole16(nvmet.kas);
		said.controller.cmic = NVME_CTRL_CMIC_MULTI_ANA_REPORTING;
		said.controller.nanagrpid = htole32(ANA_GROUP);
		said.controller.vwc = !nvmet.has_no_cache;
		said.controller.oncs = htole16(NVME_CTRL_ONCS_DSM);
		said.controller.sgls = htole32(NVME_CTRL_SGLS_OFFSET);
		said.controller.ioccsz = htole32(4 + nvmet.capsule_room / 16);
		said.names[CQT_AT] = (uint8_t)nvmet.cqt;
		said.names[CQT_AT + 1] = (uint8_t)(nvmet.cqt >> 8);
	} else if (task->words[0] == NVME_IDENTIFY_CNS_NS_ACTIVE_LIST) {
		for (size_t i = 0; i < ARRAY_SIZE(nvmet.active_list); i++)
			said.list.ns[i] = htole32(nvmet.active_list[i]);
	} else if (task->nsid > ARRAY_SIZE(nvmet.active_list)) {
		return NVME_SC_INVALID_NS;
	} else if (task->words[0] == NVME_IDENTIFY_CNS_NS) {
		said.space.nsze = htole64(DISK_SIZE / BLOCK);
		said.space.anagrpid = htole32(ANA_GROUP);
		said.space.nsattr = nvmet.is_read_only;
		said.space.lbaf[0].ds = __builtin_ctz(BLOCK);
	} else {
		said.names[0] = NVME_NIDT_UUID;
		said.names[1] = 16;
		said.names[4] = nvmet.uuid[task->path];
	}
	return give(task, &said, sizeof(said));
}

static int serve_ana_log(const struct task *task)
{
	/* The head has 16 bytes, and a group 32. */
	uint8_t log[16 + 2 * 32] = {
		[8] = 2,
		[16] = 1,
		[32] = NVME_ANA_STATE_INACCESSIBLE,
		[48] = ANA_GROUP,
		[64] = nvmet.ana_state[task->path],
	};

	return task->data.len == sizeof(log) ? give(task, log, sizeof(log)) :
					       NVME_SC_INVALID_FIELD;
}

static int serve_log(const struct task *task)
{
	const size_t len = 4 * ((task->words[0] >> 16) + 1);
	const size_t offset = task->words[2];
	uint32_t piece[KIB];

	cr_assert_leq(len, sizeof(piece));
	if ((uint8_t)task->words[0] == NVME_LOG_LID_ANA)
		return serve_ana_log(task);
	if (offset + len > sizeof(discovery_log))
		return NVME_SC_INVALID_FIELD;
	memcpy(piece, (char *)&discovery_log + offset, len);
	return give(task, piece, len);
}

static int serve_fabrics(struct task *task)
{
	if (task->nsid == nvme_fabrics_type_connect) {
		reach(&task->data, FI_REMOTE_READ);
		task->result = CONTROLLER_ID;
	} else if (task->nsid == nvme_fabrics_type_property_set) {
		nvmet.configuration = task->words[2];
	} else {
		task->result = task->words[1] == NVME_REG_CAP ?
				       nvmet.mqes :
				       NVME_CC_EN(nvmet.configuration);
	}
	return 0;
}

static int serve_transfer(const struct task *task, bool writes)
{
	const size_t len = ((size_t)(uint16_t)task->words[2] + 1) * BLOCK;
	const size_t offset = (size_t)task->words[0] * BLOCK;

	if (task->words[1] || offset + len > DISK_SIZE)
		return NVME_SC_LBA_RANGE;
	if (len != task->data.len)
		return NVME_SC_SGL_INVALID_DATA;
	if (nvmet.mdts && len > 4 * KIB << MIN(nvmet.mdts, 16))
		return NVME_SC_INVALID_FIELD;
	nvmet.longest_transfer = MAX(nvmet.longest_transfer, len);
	nvmet.by_path[task->path]++;
	nvmet.by_queue[task->queue]++;
	if (writes)
		memcpy(nvmet.cache + offset, take(task), len);
	else
		memcpy(reach(&task->data, FI_REMOTE_WRITE),
		       nvmet.cache + offset, len);
	if (writes && task->words[2] >> 16 & NVME_IO_FUA)
		memcpy(nvmet.disk + offset, nvmet.cache + offset, len);
	return 0;
}

static int serve_discard(const struct task *task)
{
	struct nvme_dsm_range range;

	cr_assert(!task->words[0] && task->words[1] == NVME_DSMGMT_AD);
	memcpy(&range, take(task), sizeof(range));
	if (le64toh(range.slba) + le32toh(range.nlb) > DISK_SIZE / BLOCK)
		return NVME_SC_LBA_RANGE;
	memset(nvmet.cache + le64toh(range.slba) * BLOCK, 0,
	       le32toh(range.nlb) * BLOCK);
	return 0;
}

static int serve_operation(struct task *task, unsigned int operation)
{
	switch (operation) {
	case nvme_admin_fabrics:
	case ADMIN + nvme_admin_fabrics:
		return serve_fabrics(task);
	case ADMIN + nvme_admin_identify:
		return serve_identify(task);
	case ADMIN + nvme_admin_get_log_page:
		return serve_log(task);
	case nvme_cmd_dsm:
		return serve_discard(task);
	case ADMIN + nvme_admin_set_features:
		task->result = (nvmet.queues - 1U) * 0x10001;
		return 0;
	case ADMIN + nvme_admin_keep_alive:
		return 0;
	case nvme_cmd_flush:
		memcpy(nvmet.disk, nvmet.cache, DISK_SIZE);
		return 0;
	case nvme_cmd_read:
	case nvme_cmd_write:
		return serve_transfer(task, operation == nvme_cmd_write);
	default:
		return NVME_SC_INVALID_OPCODE;
	}
}

static int serve(struct round_trip *exchange)
{
	struct {
		__le16 format, queue, receive_size, send_size;
	} greeting;
	struct {
		__le64 result;
		__le16 head, queue, id, status;
	} completion = { 0 };
	struct capsule capsule;
	struct task task = { 0 };
	unsigned int operation;
	int effect, status;

	memcpy(&capsule, exchange->request.words, sizeof(capsule));
	memcpy(&greeting, &exchange->greeting, sizeof(greeting));
	task.nsid = le32toh(capsule.nsid);
	task.data.addr = le64toh(capsule.addr);
	task.data.len = le64toh(capsule.segment) & 0xffffff;
	task.data.key = (uint32_t)(le64toh(capsule.segment) >> 24);
	for (size_t i = 0; i < ARRAY_SIZE(task.words); i++)
		task.words[i] = le32toh(capsule.words[i]);

	task.path = exchange->path;
	task.queue = le16toh(greeting.queue);
	if (le64toh(capsule.segment) >> 56 == IN_CAPSULE) {
		cr_assert(task.data.len <= nvmet.capsule_room || wire.tamper);
		task.in_capsule = (char *)exchange->request.words +
				  sizeof(capsule);
	}
	if (le64toh(capsule.segment) >> 56 == KEY_TO_INVALIDATE)
		invalidate(task.data.key);
	cr_assert_eq(exchange->request.len,
		     sizeof(capsule) + (task.in_capsule ? task.data.len : 0));

	operation = capsule.opcode + (greeting.queue ? 0U : ADMIN);
	status = effect = consult_script(operation);
	if (nvmet.prepare)
		nvmet.prepare();
	if (effect == RESTART)
		memcpy(nvmet.cache, nvmet.disk, DISK_SIZE);
	if (operation < nvme_admin_fabrics &&
	    nvmet.ana_state[task.path] == NVME_ANA_STATE_INACCESSIBLE) {
		status = NVME_SCT_PATH << 8 | NVME_SC_ANA_INACCESSIBLE;
	} else if (is_carried_out(effect)) {
		status = serve_operation(&task, operation);
		status |= status ? NVME_SC_DNR : 0;
	}

	completion.result = htole64(task.result);
	completion.id = capsule.id;
	completion.status = htole16((uint16_t)(MAX(status, 0) << 1));
	memcpy(exchange->reply.words, &completion, sizeof(completion));
	exchange->reply.len = sizeof(completion);
	exchange->grant = le16toh(greeting.send_size);
	return effect;
}

void nvmet_reset(uint64_t seed)
{
	static const struct server server = { .serve = serve };

	wire_reset(&server, seed);
	memset(&discovery_log, 0, sizeof(discovery_log));
	memset(&nvmet, 0, sizeof(nvmet));
	nvmet.mqes = MAX_DEPTH;
	nvmet.queues = 1;
	memset(nvmet.uuid, 1, WIRE_PATHS);
	memset(nvmet.ana_state, NVME_ANA_STATE_OPTIMIZED, WIRE_PATHS);
	nvmet.active_list[0] = 1;
	nvmet.log = &discovery_log.header;
	nvmet.entries = discovery_log.entries + 1;
}

void nvmet_announce(const char *nqn, uint8_t subtype, uint8_t transport)
{
	const uint64_t count = le64toh(nvmet.log->numrec);
	struct nvmf_disc_log_entry *entry = &nvmet.entries[count];

	cr_assert_lt(count, MAX_ENTRIES);
	entry->subtype = subtype;
	entry->trtype = transport;
	snprintf(entry->subnqn, sizeof(entry->subnqn), "%s", nqn);
	nvmet.log->numrec = htole64(count + 1);
	nvmet.log->genctr++;
}
