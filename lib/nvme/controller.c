/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nvme/controller.h"

#include <stdlib.h>

#include "lib/nvme/steps.h"

#define ADMIN_ROOM 31
#define ANY_CONTROLLER 0xffff
#define POLL_SECONDS 0.01
#define SHUTDOWN_SECONDS 2
#define PULSES_PER_TIMEOUT 4
/* A target can swap a namespace under a controller. A busy host sees errors. */
#define TRUSTED_IDLE_SECONDS 1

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

static void pulse_later(struct controller *controller)
{
	const struct nvme_params *params = controller->params;
	const double timeout = params->keep_alive ? MIN(params->keep_alive,
							params->timeout) :
						    params->timeout / 2;

	timer_set(controller->loop, &controller->pulse,
		  now() + timeout / PULSES_PER_TIMEOUT);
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
	next = step_take_completion(controller, done, &error);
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
	/* It has just become ready. */
	if (step == CONTROLLER_IDENTIFYING)
		pulse_later(controller);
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
