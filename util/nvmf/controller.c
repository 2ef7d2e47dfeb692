/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/controller.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include <nvme/util.h>

#define ADMIN_ROOM 31
#define IO_QUEUE 1
#define ANY_CONTROLLER 0xffff
#define POLL_SECONDS 0.01
#define SHUTDOWN_SECONDS 2
/* The Command Quiesce Time in the Identify data, which libnvme 1.3 lacks. */
#define CQT_AT 386
/* In tenths of a second. A coarser keep-alive timer is not believed. */
#define MAX_KAS 1200U

/* In the result of a Connect that worked, and of one that did not. */
#define WANTS_AUTHENTICATION (3 << 17)
#define FAULT_IN_DATA (1 << 16)
#define CONNECT_STATUS(code) (NVME_SCT_CMD_SPECIFIC << 8 | (code))

static double deadline_of(const struct controller *controller)
{
	return now() + controller->params.timeout;
}

static int explain_connect(const struct controller_params *params, int status,
			   uint32_t result)
{
	const char *server = params->fabric->name;

	if (status == CONNECT_STATUS(NVME_SC_CONNECT_INVALID_PARAM) &&
	    result == (FAULT_IN_DATA |
		       offsetof(struct nvmf_connect_data, subsysnqn)))
		return fail(
			"%s has no subsystem %s: \"rdmastor-nvme discover\" lists its NQNs",
			server, params->nqn);
	if (status == CONNECT_STATUS(NVME_SC_CONNECT_INVALID_HOST))
		return fail(
			"%s is not allowed to connect to %s: --hostnqn gives another name",
			params->host->nqn, params->nqn);
	if (status)
		return fail("cannot connect to %s at %s: %s (status %#x)",
			    params->nqn, server,
			    nvme_status_to_string(status, true), status);
	if (result & WANTS_AUTHENTICATION)
		return fail("%s wants authentication, which is not supported",
			    params->nqn);
	return 0;
}

static int connect_queue(struct controller *controller, struct queue *queue,
			 uint16_t id, uint16_t room)
{
	const struct controller_params *params = &controller->params;
	const struct queue_params shape = { id, room, id ? controller->id : 0,
					    deadline_of(controller) };
	struct nvmf_connect_data data = { .cntlid = htole16(controller->id) };
	struct span span;
	const struct command command = {
		.opcode = nvme_admin_fabrics,
		.nsid = nvme_fabrics_type_connect,
		.words = { (uint32_t)id << 16, room,
			   id ? 0 : params->keep_alive * 1000 },
		.data = &span,
	};
	uint64_t result = 0;
	int status = queue_open(queue, params->fabric, &shape);

	memcpy(data.hostid, params->host->id, sizeof(data.hostid));
	snprintf(data.hostnqn, sizeof(data.hostnqn), "%s", params->host->nqn);
	snprintf(data.subsysnqn, sizeof(data.subsysnqn), "%s", params->nqn);
	span_set(&span, &data, sizeof(data));
	if (!status)
		status = queue_call(queue, &command, shape.deadline, &result);
	if (status < 0)
		return status;
	if (!id)
		controller->id = (uint16_t)result;
	return explain_connect(params, status, (uint32_t)result);
}

static int get_property(struct controller *controller, uint32_t offset,
			uint64_t *value)
{
	const struct command command = {
		.opcode = nvme_admin_fabrics,
		.nsid = nvme_fabrics_type_property_get,
		/* The first word says whether it has 64 bits. */
		.words = { offset == NVME_REG_CAP, offset },
	};

	return nvme_check(queue_call(&controller->admin, &command,
				     deadline_of(controller), value),
			  "read a property of the controller");
}

static int configure(struct controller *controller, uint32_t configuration)
{
	const struct command command = {
		.opcode = nvme_admin_fabrics,
		.nsid = nvme_fabrics_type_property_set,
		.words = { 0, NVME_REG_CC, configuration },
	};

	return nvme_check(queue_call(&controller->admin, &command,
				     deadline_of(controller), NULL),
			  "configure the controller");
}

static int enable(struct controller *controller)
{
	/* Entries of 2^6 and 2^4 bytes, and the smallest page. */
	const uint32_t configuration =
		NVME_SET(1U, CC_EN) | NVME_SET(6U, CC_IOSQES) |
		NVME_SET(4U, CC_IOCQES) |
		NVME_SET((uint32_t)NVME_CAP_MPSMIN(controller->capabilities),
			 CC_MPS);
	const double deadline = deadline_of(controller);
	int err = configure(controller, configuration);
	uint64_t status;

	while (!err &&
	       !(err = get_property(controller, NVME_REG_CSTS, &status))) {
		if (NVME_CSTS_CFS(status))
			return fail("the controller reports a fatal error");
		if (NVME_CSTS_RDY(status)) {
			controller->configuration = configuration;
			break;
		}
		err = now() < deadline ?
			      pause_for(POLL_SECONDS) :
			      fail("the controller does not become ready");
	}
	return err;
}

int controller_ask(struct controller *controller, struct command command,
		   void *data, size_t len)
{
	struct span span;

	memset(data, 0, len);
	span_set(&span, data, len);
	command.data = &span;
	return queue_call(&controller->admin, &command, deadline_of(controller),
			  NULL);
}

int controller_identify(struct controller *controller, uint8_t what,
			uint32_t nsid, void *data)
{
	const struct command command = { .opcode = nvme_admin_identify,
					 .nsid = nsid,
					 .words = { what } };

	return controller_ask(controller, command, data,
			      NVME_IDENTIFY_DATA_SIZE);
}

/* The limit is a power of two of the smallest pages, and 0 stands for none. */
static size_t transfer_limit(const struct controller *controller)
{
	uint64_t shift = 12 + NVME_CAP_MPSMIN(controller->capabilities) +
			 controller->identity.mdts;

	if (!controller->identity.mdts || shift >= 32)
		return QUEUE_MAX_TRANSFER;
	return MIN((size_t)1 << shift, QUEUE_MAX_TRANSFER);
}

int controller_open(struct controller *controller,
		    const struct controller_params *params)
{
	int err;

	*controller = (struct controller){ .params = *params,
					   .id = ANY_CONTROLLER };
	err = connect_queue(controller, &controller->admin, 0, ADMIN_ROOM);
	if (!err)
		err = get_property(controller, NVME_REG_CAP,
				   &controller->capabilities);
	if (!err)
		err = enable(controller);
	if (!err)
		err = nvme_check(controller_identify(controller,
						     NVME_IDENTIFY_CNS_CTRL, 0,
						     &controller->identity),
				 "identify the controller");
	controller->max_transfer = transfer_limit(controller);
	return err;
}

/*
 * The base specification's bound: the controller notices within twice its
 * keep-alive timeout, or thrice if any traffic counts, and then needs CQT.
 */
double controller_quiesce_time(const struct controller *controller)
{
	const struct nvme_id_ctrl *identity = &controller->identity;
	unsigned int step = MIN(MAX(le16toh(identity->kas), 1U), MAX_KAS);
	unsigned int tenths = roundup(controller->params.keep_alive * 10, step);
	bool counts_traffic = le32toh(identity->ctratt) &
			      NVME_CTRL_CTRATT_TBKAS;
	uint16_t cqt;

	if (!tenths)
		return INFINITY;
	memcpy(&cqt, (const char *)identity + CQT_AT, sizeof(cqt));
	return (counts_traffic ? 3 : 2) * (tenths / 10.0) +
	       le16toh(cqt) / 1000.0;
}

int controller_start_io(struct controller *controller, unsigned int depth)
{
	/* One queue of each kind, counted from zero. */
	const struct command one_queue = { .opcode = nvme_admin_set_features,
					   .words = {
						   NVME_FEAT_FID_NUM_QUEUES } };
	uint64_t room = MIN(depth, NVME_CAP_MQES(controller->capabilities));
	uint16_t max_commands = le16toh(controller->identity.maxcmd);
	int err = nvme_check(queue_call(&controller->admin, &one_queue,
					deadline_of(controller), NULL),
			     "get an I/O queue");

	if (max_commands)
		room = MIN(room, max_commands - 1U);
	if (!err)
		err = keepalive_start(&controller->keepalive,
				      &controller->admin,
				      controller->params.keep_alive);
	return err ? err :
		     connect_queue(controller, &controller->io, IO_QUEUE,
				   (uint16_t)MAX(room, 1));
}

void controller_close(struct controller *controller)
{
	queue_close(&controller->io);
	keepalive_stop(&controller->keepalive);
	/* A courtesy: what had to be durable has been flushed. */
	if (controller->configuration && controller->admin.link && !failure()) {
		controller->params.timeout = SHUTDOWN_SECONDS;
		configure(controller,
			  controller->configuration |
				  NVME_SET((uint32_t)NVME_CC_SHN_NORMAL,
					   CC_SHN));
		forget_failure();
	}
	queue_close(&controller->admin);
}
