/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nvme/controller.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <nvme/util.h>

#define ADMIN_ROOM 31
#define ANY_CONTROLLER 0xffff
#define POLL_SECONDS 0.01
#define SHUTDOWN_SECONDS 2
#define PULSES_PER_TIMEOUT 4
/* A target can swap a namespace under a controller. A busy host sees errors. */
#define TRUSTED_IDLE_SECONDS 1

/* In the result of a Connect that worked, and of one that did not. */
#define WANTS_AUTHENTICATION (3 << 17)
#define FAULT_IN_DATA (1 << 16)
#define CONNECT_STATUS(code) (NVME_SCT_CMD_SPECIFIC << 8 | (code))

static void go_down(struct controller *controller)
{
	controller->step = CONTROLLER_DOWN;
	controller->is_settled = true;
	controller->deadline.at = controller->resend.at = NEVER;
	controller->pulse.at = NEVER;
	for (uint32_t i = 0; controller->io && i < controller->params->queues;
	     i++)
		queue_close(&controller->io[i]);
	queue_close(&controller->admin);
}

void controller_fail(struct controller *controller, const struct error *error)
{
	controller->error = *error;
	go_down(controller);
	controller->changed(controller);
}

static void fail_in_silence(struct controller *controller)
{
	struct error error;

	error_format(&error, ETIMEDOUT, "%s %s: %s",
		     controller->admin.has_connected ?
			     "lost the connection to" :
			     "cannot reach an NVMe/RDMA target at",
		     controller->fabric.name, strerror(ETIMEDOUT));
	controller_fail(controller, &error);
}

static void send_later(struct controller *controller, double seconds)
{
	timer_set(controller->loop, &controller->resend, now() + seconds);
}

unsigned int controller_commands(const struct controller *controller)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < controller->queues_up; i++)
		count += controller->io[i].sent_count;
	return count;
}

static void send_command(struct controller *controller)
{
	struct queue *queue = controller->step == CONTROLLER_CONNECTING_QUEUE ?
				      &controller->io[controller->queues_up] :
				      &controller->admin;
	struct error error;
	struct span span;

	span_set(&span, &controller->data, controller->len);
	if (!queue_send(queue, &controller->command,
			controller->len ? &span : NULL, &error))
		return;
	/* The I/O has taken all keys. */
	if (error.number == ENOMEM && controller_commands(controller))
		send_later(controller, POLL_SECONDS);
	else
		controller_fail(controller, &error);
}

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

static struct command step_command(struct controller *controller)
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
static bool reads_ana(const struct controller *controller)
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

static void pulse_later(struct controller *controller)
{
	const struct nvme_params *params = controller->params;
	const double timeout = params->keep_alive ? MIN(params->keep_alive,
							params->timeout) :
						    params->timeout / 2;

	timer_set(controller->loop, &controller->pulse,
		  now() + timeout / PULSES_PER_TIMEOUT);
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
		pulse_later(controller);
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

/* Returns the next step, or a failure. */
static int take_completion(struct controller *controller,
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

static void enter(struct controller *controller, enum controller_step step);

static void finish_step(struct command *command, const struct completion *done)
{
	struct controller *controller = CONTAINER_OF(command, struct controller,
						     command);
	struct error error;
	int next;

	if (!done)
		return;
	/*
	 * A target may hang up after any other refusal of a Connect. The last
	 * try needs time for its answer too.
	 */
	if ((command->opcode != nvme_admin_fabrics ||
	     done->status == CONNECT_STATUS(NVME_SC_CONNECT_CTRL_BUSY)) &&
	    should_retry(done, &controller->retries,
			 controller->params->timeout * 0.9)) {
		send_later(controller, RETRY_SECONDS);
		return;
	}
	next = take_completion(controller, done, &error);
	if (next < 0)
		controller_fail(controller, &error);
	else if (next == (int)controller->step)
		send_later(controller, POLL_SECONDS);
	else
		enter(controller, (enum controller_step)next);
}

static void begin_step(struct controller *controller, enum controller_step step)
{
	controller->step = step;
	controller->is_settled = step == CONTROLLER_LIVE;
	controller->retries = (struct retries){ 0 };
	controller->len = 0;
	controller->resend.at = NEVER;
	timer_set(controller->loop, &controller->deadline,
		  controller->is_settled ? NEVER :
					   now() + controller->params->timeout);
	if (!controller->is_settled)
		memset(&controller->data, 0, sizeof(controller->data));
}

static void start_command(struct controller *controller, struct command command)
{
	controller->command = command;
	controller->command.finish = finish_step;
	/* From the timer, so that no handler is entered twice. */
	send_later(controller, 0);
}

static uint16_t io_room(const struct controller *controller)
{
	const struct controller_facts *facts = &controller->facts;
	const uint16_t max_commands = le16toh(facts->identity.maxcmd);
	uint64_t room = MIN(controller->params->depth,
			    NVME_CAP_MQES(facts->capabilities));

	if (max_commands)
		room = MIN(room, max_commands - 1U);
	return (uint16_t)MAX(room, 1);
}

static void enter(struct controller *controller, enum controller_step step)
{
	begin_step(controller, step);
	if (step == CONTROLLER_REACHING)
		queue_open(&controller->admin, 0, ADMIN_ROOM, 0);
	else if (step == CONTROLLER_REACHING_QUEUE)
		queue_open(&controller->io[controller->queues_up],
			   (uint16_t)(controller->queues_up + 1),
			   io_room(controller), controller->facts.id);
	else if (step == CONTROLLER_LIVE)
		controller->changed(controller);
	else
		start_command(controller, step_command(controller));
}

void controller_start(struct controller *controller)
{
	controller->facts.id = ANY_CONTROLLER;
	controller->configuration = 0;
	controller->queues_up = controller->next_queue = 0;
	controller->ana_state = NVME_ANA_STATE_OPTIMIZED;
	enter(controller, CONTROLLER_REACHING);
}

static void queue_connected(struct queue *queue)
{
	enter(queue->controller, queue->controller->step + 1);
}

static void queue_failed(struct queue *queue, const struct error *error)
{
	controller_fail(queue->controller, error);
}

static void resend(struct timer *timer)
{
	send_command(CONTAINER_OF(timer, struct controller, resend));
}

static void miss_deadline(struct timer *timer)
{
	static const struct error not_ready = {
		ETIMEDOUT, "the controller does not become ready"
	};
	struct controller *controller = CONTAINER_OF(timer, struct controller,
						     deadline);

	if (controller->step == CONTROLLER_AWAITING_READY)
		controller_fail(controller, &not_ready);
	else
		fail_in_silence(controller);
}

static void finish_keep_alive(struct command *command,
			      const struct completion *done)
{
	struct controller *controller = CONTAINER_OF(command, struct controller,
						     keep_alive);

	if (controller->step == CONTROLLER_LIVE && reads_ana(controller))
		enter(controller, CONTROLLER_REREADING_ANA);
}

/*
 * A controller that answers keep-alives is only slow, and a command gets the
 * whole time-out. Otherwise half of it is left for a new controller.
 */
static bool is_silent(const struct controller *controller, double time)
{
	const struct nvme_params *params = controller->params;
	const double limit = params->timeout / (params->keep_alive ? 1 : 2);

	for (uint32_t i = 0; i < controller->queues_up; i++)
		if (controller->io[i].sent_count &&
		    time - controller->io[i].waiting_since >= limit)
			return true;
	return controller->keep_alive.queue &&
	       time - controller->keep_alive_sent_at >= params->keep_alive;
}

static void pulse(struct timer *timer)
{
	struct controller *controller = CONTAINER_OF(timer, struct controller,
						     pulse);
	const double time = now();

	if (is_silent(controller, time)) {
		fail_in_silence(controller);
		return;
	}
	if (controller->params->keep_alive && !controller->keep_alive.queue) {
		controller->keep_alive_sent_at = time;
		queue_send(&controller->admin, &controller->keep_alive, NULL,
			   NULL);
	}
	pulse_later(controller);
}

static void init_queue(struct controller *controller, struct queue *queue)
{
	static const struct queue_ops ops = { queue_connected, queue_failed };

	queue->ops = &ops;
	queue->controller = controller;
	queue->fabric = &controller->fabric;
	queue_init(queue, controller->loop);
}

int controller_init(struct controller *controller)
{
	const struct nvme_params *params = controller->params;
	struct loop *loop = controller->loop;

	controller->is_settled = true;
	controller->keep_alive = (struct command){
		.opcode = nvme_admin_keep_alive, .finish = finish_keep_alive
	};
	loop_add_timer(loop, &controller->deadline, miss_deadline);
	loop_add_timer(loop, &controller->resend, resend);
	loop_add_timer(loop, &controller->pulse, pulse);
	init_queue(controller, &controller->admin);
	if (!params->nsid)
		return 0;
	controller->io = calloc(params->queues, sizeof(*controller->io));
	if (!controller->io)
		return out_of_memory();
	for (uint32_t i = 0; i < params->queues; i++)
		init_queue(controller, &controller->io[i]);
	return 0;
}

void controller_destroy(struct controller *controller)
{
	fabric_close(&controller->fabric);
	free(controller->io);
}

bool controller_confirm(struct controller *controller)
{
	if (controller->step == CONTROLLER_REIDENTIFYING_NAMESPACE ||
	    controller->step == CONTROLLER_REREADING_UUID)
		return false;
	if (controller->confirmed_at > 0 &&
	    (controller_commands(controller) ||
	     now() - controller->confirmed_at < TRUSTED_IDLE_SECONDS))
		return true;
	if (controller->step == CONTROLLER_LIVE)
		enter(controller, CONTROLLER_REIDENTIFYING_NAMESPACE);
	return false;
}

void controller_note_status(struct controller *controller, int status)
{
	if (status == NVME_SC_INVALID_NS || status == NVME_SC_NS_NOT_READY ||
	    status == (NVME_SCT_PATH << 8 | NVME_SC_ANA_INTERNAL_PATH_ERROR))
		controller->confirmed_at = 0;
	else if (controller->confirmed_at > 0 &&
		 !controller_commands(controller))
		controller->confirmed_at = now();
}

struct queue *controller_next_queue(struct controller *controller)
{
	if (++controller->next_queue >= controller->queue_count)
		controller->next_queue = 0;
	return &controller->io[controller->next_queue];
}

/* The shutdown is a courtesy: what had to be durable has been flushed. */
void controller_stop(struct controller *controller)
{
	if (controller->step == CONTROLLER_LIVE) {
		enter(controller, CONTROLLER_SHUTTING_DOWN);
		loop_wait(controller->loop, &controller->is_settled,
			  now() + SHUTDOWN_SECONDS);
	}
	go_down(controller);
}

int controller_await(struct controller *controller)
{
	static const struct error interrupted = { EINTR, "interrupted" };

	if (!loop_await(controller->loop, &controller->is_settled))
		controller_fail(controller, &interrupted);
	if (controller_is_live(controller))
		return 0;
	last_error = controller->error;
	return -last_error.number;
}

int controller_ask(struct controller *controller, struct command command,
		   size_t len)
{
	int err;

	if (controller_is_live(controller)) {
		begin_step(controller, CONTROLLER_ASKING);
		controller->len = len;
		start_command(controller, command);
	}
	err = controller_await(controller);
	return err ? err : controller->status;
}
