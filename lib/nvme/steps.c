/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nvme/steps.h"

#include <inttypes.h>

#include <nvme/util.h>

/* In the result of a Connect that worked, and of one that did not. */
#define WANTS_AUTHENTICATION (3 << 17)
#define FAULT_IN_DATA (1 << 16)

struct command identify_command(uint8_t what, uint32_t nsid)
{
	return (struct command){ .opcode = nvme_admin_identify,
				 .nsid = nsid,
				 .words = { what } };
}

/* @page has the log's identifier, and above it the log's own field. */
struct command log_command(uint32_t page, size_t offset, size_t len)
{
	return (struct command){
		.opcode = nvme_admin_get_log_page,
		.words = { page | (uint32_t)(len / 4 - 1) << 16, 0,
			   (uint32_t)offset },
	};
}

static struct command fabrics_command(uint32_t type, uint32_t first,
				      uint32_t second, uint32_t third)
{
	return (struct command){ .opcode = nvme_admin_fabrics,
				 .nsid = type,
				 .words = { first, second, third } };
}

static struct command connect_command(struct controller *controller,
				      uint32_t id, const struct queue *queue)
{
	const struct nvme_params *params = controller->params;
	struct nvmf_connect_data *data = &controller->data.connect;

	controller->len = sizeof(*data);
	data->cntlid = htole16(controller->facts.id);
	memcpy(data->hostid, params->host.id, sizeof(data->hostid));
	memcpy(data->hostnqn, params->host.nqn, sizeof(data->hostnqn));
	memcpy(data->subsysnqn, params->nqn, sizeof(data->subsysnqn));
	return fabrics_command(nvme_fabrics_type_connect, id << 16, queue->room,
			       id ? 0 : params->keep_alive * 1000);
}

static struct command configure(struct controller *controller, uint32_t bits)
{
	controller->configuration |= bits;
	return fabrics_command(nvme_fabrics_type_property_set, 0, NVME_REG_CC,
			       controller->configuration);
}

struct command step_command(struct controller *controller)
{
	const struct controller_facts *facts = &controller->facts;
	const uint32_t nsid = controller->params->nsid;
	const uint32_t queues = controller->params->queues - 1;

	switch (controller->step) {
	case CONTROLLER_CONNECTING:
		return connect_command(controller, 0, &controller->admin);
	case CONTROLLER_READING_CAP:
		/* The first word says that it has 64 bits. */
		return fabrics_command(nvme_fabrics_type_property_get, 1,
				       NVME_REG_CAP, 0);
	case CONTROLLER_ENABLING:
		/* Entries of 2^6 and 2^4 bytes, and the smallest page. */
		return configure(controller,
				 NVME_SET(1U, CC_EN) | NVME_SET(6U, CC_IOSQES) |
					 NVME_SET(4U, CC_IOCQES) |
					 NVME_SET((uint32_t)NVME_CAP_MPSMIN(
							  facts->capabilities),
						  CC_MPS));
	case CONTROLLER_AWAITING_READY:
		return fabrics_command(nvme_fabrics_type_property_get, 0,
				       NVME_REG_CSTS, 0);
	case CONTROLLER_IDENTIFYING:
		controller->len = NVME_IDENTIFY_DATA_SIZE;
		return identify_command(NVME_IDENTIFY_CNS_CTRL, 0);
	case CONTROLLER_IDENTIFYING_NAMESPACE:
	case CONTROLLER_REIDENTIFYING_NAMESPACE:
		controller->len = NVME_IDENTIFY_DATA_SIZE;
		return identify_command(NVME_IDENTIFY_CNS_NS, nsid);
	case CONTROLLER_READING_UUID:
	case CONTROLLER_REREADING_UUID:
		controller->len = NVME_IDENTIFY_DATA_SIZE;
		return identify_command(NVME_IDENTIFY_CNS_NS_DESC_LIST, nsid);
	case CONTROLLER_READING_ANA:
	case CONTROLLER_REREADING_ANA:
		controller->len =
			MIN(sizeof(struct nvme_ana_log) +
				    sizeof(struct nvme_ana_group_desc) *
					    le32toh(facts->identity.nanagrpid),
			    sizeof(controller->data));
		return log_command(NVME_LOG_LID_ANA |
					   NVME_LOG_ANA_LSP_RGO_GROUPS_ONLY
						   << 8,
				   0, controller->len);
	case CONTROLLER_COUNTING_QUEUES:
		/* Of each kind, counted from zero. */
		return (struct command){ .opcode = nvme_admin_set_features,
					 .words = { NVME_FEAT_FID_NUM_QUEUES,
						    queues << 16 | queues } };
	case CONTROLLER_CONNECTING_QUEUE:
		return connect_command(controller, controller->queues_up + 1,
				       &controller->io[controller->queues_up]);
	default:
		return configure(controller,
				 NVME_SET((uint32_t)NVME_CC_SHN_NORMAL,
					  CC_SHN));
	}
}

static int explain_connect(struct controller *controller,
			   const struct completion *done, struct error *error)
{
	const struct nvme_params *params = controller->params;
	const char *server = controller->fabric.name;

	if (done->status == CONNECT_STATUS(NVME_SC_CONNECT_INVALID_PARAM) &&
	    (uint32_t)done->result ==
		    (FAULT_IN_DATA |
		     offsetof(struct nvmf_connect_data, subsysnqn)))
		return error_set(
			error, ENOENT,
			"%s has no subsystem %s: \"rdmastor-nvme discover\" lists its NQNs",
			server, params->nqn);
	if (done->status == CONNECT_STATUS(NVME_SC_CONNECT_INVALID_HOST))
		return error_set(
			error, EACCES,
			"%s is not allowed to connect to %s: hostnqn gives another name",
			params->host.nqn, params->nqn);
	if (done->status)
		return error_set(error, ECONNREFUSED,
				 "cannot connect to %s at %s: %s (status %#x)",
				 params->nqn, server,
				 nvme_status_to_string(done->status, true),
				 done->status);
	if (done->result & WANTS_AUTHENTICATION)
		return error_set(
			error, EACCES,
			"%s wants authentication, which is not supported",
			params->nqn);
	return 0;
}

static int take_namespace(struct controller *controller, int status,
			  struct error *error)
{
	struct namespace_facts *space = &controller->space;

	space->nsid = controller->params->nsid;
	if (read_namespace(space, status, &controller->data.space,
			   controller->params->nqn, error))
		return -error->number;
	if (!space->has_metadata &&
	    space->block_size <= controller->facts.max_transfer)
		return 0;
	return error_set(
		error, EOPNOTSUPP,
		"namespace %" PRIu32
		" has metadata or huge blocks, which are not supported",
		space->nsid);
}

/* With one path there is no choice, and a command's status says enough. */
bool reads_ana(const struct controller *controller)
{
	return controller->params->path_count > 1 && controller->params->nsid &&
	       controller->facts.identity.cmic &
		       NVME_CTRL_CMIC_MULTI_ANA_REPORTING;
}

static void take_ana_state(struct controller *controller, int status)
{
	const uint8_t state = read_ana_state(controller->data.bytes,
					     controller->len,
					     controller->space.ana_group);

	if (!status && state)
		controller->ana_state = state;
}

/* For the steps that any status but success ends. Returns the next one. */
static int take_result(struct controller *controller, uint64_t result,
		       struct error *error)
{
	struct controller_facts *facts = &controller->facts;

	switch (controller->step) {
	case CONTROLLER_READING_CAP:
		facts->capabilities = result;
		break;
	case CONTROLLER_AWAITING_READY:
		if (NVME_CSTS_CFS(result))
			return error_set(
				error, EIO,
				"the controller reports a fatal error");
		if (!NVME_CSTS_RDY(result))
			return CONTROLLER_AWAITING_READY;
		break;
	case CONTROLLER_IDENTIFYING:
		facts->identity = controller->data.identity;
		facts->max_transfer = transfer_limit(facts);
		if (!controller->params->nsid)
			return CONTROLLER_LIVE;
		break;
	case CONTROLLER_COUNTING_QUEUES:
		result = MIN((uint16_t)result, (uint16_t)(result >> 16));
		controller->queue_count =
			(uint32_t)MIN(controller->params->queues, result + 1);
		break;
	default:
		break;
	}
	return (int)controller->step + 1;
}

int step_take_completion(struct controller *controller,
			 const struct completion *done, struct error *error)
{
	switch (controller->step) {
	case CONTROLLER_CONNECTING:
		controller->facts.id = (uint16_t)done->result;
		return explain_connect(controller, done, error) ?
			       -1 :
			       CONTROLLER_READING_CAP;
	case CONTROLLER_IDENTIFYING_NAMESPACE:
	case CONTROLLER_REIDENTIFYING_NAMESPACE:
		return take_namespace(controller, done->status, error) ?
			       -1 :
			       (int)controller->step + 1;
	case CONTROLLER_READING_UUID:
	case CONTROLLER_REREADING_UUID:
		/* Before NVMe 1.3 there is no such list. */
		if (!done->status)
			read_uuid(&controller->space, controller->data.bytes);
		controller->confirmed_at = now();
		if (controller->step == CONTROLLER_REREADING_UUID)
			return CONTROLLER_LIVE;
		return reads_ana(controller) ? CONTROLLER_READING_ANA :
					       CONTROLLER_COUNTING_QUEUES;
	case CONTROLLER_READING_ANA:
		take_ana_state(controller, done->status);
		return CONTROLLER_COUNTING_QUEUES;
	case CONTROLLER_CONNECTING_QUEUE:
		if (explain_connect(controller, done, error))
			return -1;
		controller->io[controller->queues_up].way =
			controller->params->way;
		controller->io[controller->queues_up].capsule_room =
			capsule_limit(&controller->facts);
		return ++controller->queues_up < controller->queue_count ?
			       CONTROLLER_REACHING_QUEUE :
			       CONTROLLER_LIVE;
	case CONTROLLER_REREADING_ANA:
		take_ana_state(controller, done->status);
		return CONTROLLER_LIVE;
	case CONTROLLER_ASKING:
	case CONTROLLER_SHUTTING_DOWN:
		controller->status = done->status;
		return CONTROLLER_LIVE;
	default:
		return done->status ?
			       explain_nvme_status(error, done->status,
						   "set the controller up") :
			       take_result(controller, done->result, error);
	}
}
