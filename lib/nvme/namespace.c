/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nvme/namespace.h"

#include <stdio.h>
#include <stdlib.h>

/*
 * How many lost controllers a command outlasts, however long that takes: while
 * no other succeeds, and while some do.
 */
#define MAX_RENEWALS 2
#define MAX_RENEWALS_WITH_PROGRESS 16
/* At the start, how long the other paths are waited for once one is up. */
#define STRAGGLER_SECONDS 2

struct io {
	struct part part;
	struct command command;
	/* The list that it waits in, or else the path that it was sent on. */
	struct commands *list;
	struct path *path;
	uint64_t len;
	struct nvme_dsm_range range;
	struct retries retries;
	double retry_at;
	unsigned int losses;
	double first_lost_at;
	/* The namespace's count when it was last lost. */
	uint64_t successes;
};

static struct io *io_of(struct command *command)
{
	return CONTAINER_OF(command, struct io, command);
}

static bool changes_data(const struct io *io)
{
	return io->part.op == RDMASTOR_WRITE || io->part.op == RDMASTOR_DISCARD;
}

static void enlist(struct commands *list, struct io *io)
{
	io->list = list;
	TAILQ_INSERT_TAIL(list, &io->command, in_list);
}

static void unlist(struct io *io)
{
	TAILQ_REMOVE(io->list, &io->command, in_list);
	io->list = NULL;
}

static void defer(struct remote_namespace *space, struct io *io, double until)
{
	io->retry_at = until;
	enlist(&space->deferred, io);
	timer_set(&space->loop, &space->retry, MIN(space->retry.at, until));
}

static void start_deferred(struct remote_namespace *space, double time)
{
	struct command *next;

	for (struct command *command = TAILQ_FIRST(&space->deferred); command;
	     command = next) {
		struct io *io = io_of(command);

		next = TAILQ_NEXT(command, in_list);
		if (io->retry_at > time) {
			timer_set(&space->loop, &space->retry,
				  MIN(space->retry.at, io->retry_at));
		} else {
			unlist(io);
			enlist(&space->waiting, io);
		}
	}
}

static void retry(struct timer *timer)
{
	start_deferred(CONTAINER_OF(timer, struct remote_namespace, retry),
		       now());
}

/* Also those that the failures make room for. */
static void fail_waiting(struct remote_namespace *space,
			 const struct error *error)
{
	struct command *command;

	start_deferred(space, NEVER);
	while ((command = TAILQ_FIRST(&space->waiting))) {
		unlist(io_of(command));
		part_fail(&io_of(command)->part, error);
	}
}

static void give_up(struct timer *timer)
{
	struct remote_namespace *space =
		CONTAINER_OF(timer, struct remote_namespace, give_up);
	struct error error;

	error_format(&error, ETIMEDOUT, "%s; gave up after %.0f s",
		     space->error.text, space->params.timeout);
	if (!space->current)
		fail_waiting(space, &error);
}

static void note_loss(struct remote_namespace *space, struct io *io)
{
	const struct controller *controller = &io->path->controller;
	const unsigned int renewals = space->successes != io->successes ?
					      MAX_RENEWALS_WITH_PROGRESS :
					      MAX_RENEWALS;
	const double time = now();

	io->successes = space->successes;
	if (changes_data(io)) {
		space->quiet_at =
			MAX(space->quiet_at,
			    time + quiesce_time(&controller->facts,
						space->params.keep_alive));
		space->has_explained_wait = false;
	}
	if (!io->losses++)
		io->first_lost_at = time;
	/* A target that breaks the protocol is not to be believed again. */
	if (controller->error.number == EPROTO ||
	    (io->losses > renewals &&
	     time - io->first_lost_at >= space->params.timeout))
		part_fail(&io->part, &controller->error);
	else
		enlist(&space->waiting, io);
}

static void note_failure_status(struct remote_namespace *space, struct io *io,
				const struct completion *done)
{
	/* The controller says how long a change of its ANA state may take. */
	const double patience = MAX(space->params.timeout,
				    io->path->controller.facts.identity.anatt);
	struct error error;

	/* After a failed flush, the cache may drop the data. */
	if (io->part.op == RDMASTOR_FLUSH)
		handle_lose_unflushed(&space->handle);
	if (should_retry(done, &io->retries, patience)) {
		defer(space, io, now() + RETRY_SECONDS);
		return;
	}
	explain_nvme_status(&error, done->status, NULL);
	part_fail(&io->part, &error);
}

static void finish_io(struct command *command, const struct completion *done)
{
	struct io *io = io_of(command);
	struct remote_namespace *space = namespace_of(io->part.handle);
	bool is_left_behind;

	if (!done) {
		note_loss(space, io);
		return;
	}
	path_note_status(io->path, done->status);
	if (done->status) {
		note_failure_status(space, io, done);
		return;
	}
	space->successes++;
	io->part.is_stable |= !(io->path->controller.facts.identity.vwc &
				NVME_CTRL_VWC_PRESENT);
	is_left_behind = io->path != space->current && !io->part.is_stable;
	part_done(&io->part, io->len, false);
	if (is_left_behind)
		handle_lose_unflushed(&space->handle);
}

/* Returns @span, or NULL if the command has no data. */
static const struct span *prepare(struct remote_namespace *space, struct io *io,
				  struct span *span)
{
	const struct part *part = &io->part;
	const int shift = __builtin_ctz(space->facts.block_size);
	const uint64_t block = part->offset >> shift;
	struct command *command = &io->command;

	*command = (struct command){ .opcode = nvme_cmd_flush,
				     .nsid = space->facts.nsid,
				     .finish = finish_io };
	io->len = part->length;
	if (part->op == RDMASTOR_FLUSH)
		return NULL;
	if (part->op == RDMASTOR_DISCARD) {
		/* One range, counted from zero. */
		command->opcode = nvme_cmd_dsm;
		command->words[1] = NVME_DSMGMT_AD;
		io->range = (struct nvme_dsm_range){
			.nlb = htole32((uint32_t)(io->len >> shift)),
			.slba = htole64(block)
		};
		span_set(span, &io->range, sizeof(io->range));
		return span;
	}
	io->len = MIN(io->len, io->path->controller.facts.max_transfer);
	command->opcode = part->op == RDMASTOR_READ ? nvme_cmd_read :
						      nvme_cmd_write;
	command->words[0] = (uint32_t)block;
	command->words[1] = (uint32_t)(block >> 32);
	command->words[2] = (uint32_t)(io->len >> shift) - 1;
	if (part->op == RDMASTOR_WRITE && part->is_stable)
		command->words[2] |= (uint32_t)NVME_IO_FUA << 16;
	part_span(part, io->len, span);
	return span;
}

static void hold_write(struct remote_namespace *space, struct io *io)
{
	const struct user_hooks *hooks = space->params.hooks;
	struct error error;

	if (isinf(space->quiet_at) || space->has_stopped_waiting) {
		error_format(
			&error, EIO,
			"lost the connection during a write, which the old controller may yet carry out");
		part_fail(&io->part, &error);
		return;
	}
	if (hooks && !space->has_explained_wait) {
		snprintf(
			error.text, sizeof(error.text),
			"waiting %.0f s, until the lost controller can carry out no more writes",
			space->quiet_at - now());
		hooks->notify(error.text);
	}
	space->has_explained_wait = true;
	defer(space, io, space->quiet_at);
}

/* False if it has to wait for a key. */
static bool send_io(struct remote_namespace *space, struct io *io)
{
	struct controller *controller = &space->current->controller;
	struct error error;
	struct span span;
	int err;

	io->path = space->current;
	err = queue_send(controller_next_queue(controller), &io->command,
			 prepare(space, io, &span), &error);
	if (err == -EAGAIN &&
	    (controller_commands(controller) || controller->admin.sent_count)) {
		io->list = &space->waiting;
		TAILQ_INSERT_HEAD(io->list, &io->command, in_list);
		return false;
	}
	if (err)
		part_fail(&io->part, &error);
	return true;
}

static void await_path(struct remote_namespace *space)
{
	if (space->has_stopped_waiting || !paths_hurry(space))
		fail_waiting(space, &space->error);
	else if (isinf(space->give_up.at))
		timer_set(&space->loop, &space->give_up,
			  now() + space->params.timeout);
}

static void transmit(struct loop *loop)
{
	struct remote_namespace *space =
		CONTAINER_OF(loop, struct remote_namespace, loop);
	struct command *command;

	if (!space->current && !TAILQ_EMPTY(&space->waiting)) {
		await_path(space);
		return;
	}
	space->give_up.at = NEVER;
	if (TAILQ_EMPTY(&space->waiting) ||
	    !controller_confirm(&space->current->controller))
		return;
	if (space->quiet_at > 0 && now() >= space->quiet_at)
		space->quiet_at = 0;
	while ((command = TAILQ_FIRST(&space->waiting))) {
		struct io *io = io_of(command);

		unlist(io);
		if (space->quiet_at > 0 && changes_data(io))
			hold_write(space, io);
		else if (!send_io(space, io))
			return;
	}
}

static void start_part(struct part *part)
{
	struct io *io = CONTAINER_OF(part, struct io, part);

	io->retries = (struct retries){ 0 };
	io->losses = 0;
	enlist(&namespace_of(part->handle)->waiting, io);
}

static void cancel_part(struct part *part, const struct error *error)
{
	struct io *io = CONTAINER_OF(part, struct io, part);

	if (!io->list) {
		/* So that the loss only puts it in a list. */
		io->losses = 0;
		controller_fail(&io->path->controller, error);
	}
	unlist(io);
	part_fail(part, error);
}

static void close_namespace(struct rdmastor *handle)
{
	struct remote_namespace *space = namespace_of(handle);

	paths_stop(space);
	loop_close(&space->loop);
	for (size_t i = 0; i < space->params.path_count; i++)
		controller_destroy(&space->paths[i].controller);
	handle_destroy(handle);
	free(space);
}

/* Paths that disagree are a mistake, and nothing tells which of them is right.
 */
static int await_paths(struct remote_namespace *space)
{
	const struct error *error = &space->error;

	if (!loop_await(&space->loop, &space->has_path_or_tried_all))
		return set_last_error(EINTR, "interrupted");
	loop_wait(&space->loop, &space->has_tried_all,
		  now() + STRAGGLER_SECONDS);
	for (size_t i = 0; i < space->params.path_count; i++)
		if (space->paths[i].is_foreign)
			error = &space->paths[i].controller.error;
	if (space->current && error == &space->error)
		return 0;
	last_error = *error;
	return -error->number;
}

static int describe(struct remote_namespace *space, int access)
{
	struct controller *controller = &space->current->controller;
	struct rdmastor *handle = &space->handle;
	struct rdmastor_info *info = &handle->info;

	if (access != O_RDONLY && space->facts.is_read_only)
		return set_last_error(EROFS,
				      "the namespace is write-protected");
	handle->fabric = &controller->fabric;
	handle->may_read = access != O_WRONLY;
	handle->has_fixed_size = true;
	info->size = space->facts.size;
	info->block_size = space->facts.block_size;
	info->max_read = (uint32_t)controller->facts.max_transfer;
	info->max_write = info->max_read;
	info->protocol = "NVMe";
	if (access == O_RDONLY)
		info->flags = RDMASTOR_READ_ONLY;
	else if (le16toh(controller->facts.identity.oncs) & NVME_CTRL_ONCS_DSM)
		info->flags = RDMASTOR_CAN_DISCARD;
	return 0;
}

EXPORTED int rdmastor_nvme_open(const struct nvme_params *params, int flags,
				struct rdmastor **handle)
{
	static const struct handle_ops ops = { sizeof(struct io), start_part,
					       cancel_part, close_namespace };
	struct remote_namespace *space;
	int err;

	*handle = NULL;
	if (!strcmp(params->nqn, NVME_DISC_SUBSYS_NAME))
		return set_last_error(
			EINVAL,
			"the discovery subsystem has no namespaces: \"rdmastor-nvme discover\" lists the others");
	space = calloc(1, sizeof(*space) +
				  params->path_count * sizeof(struct path));
	if (!space)
		return out_of_memory();
	space->params = *params;
	space->handle.ops = &ops;
	space->handle.loop = &space->loop;
	space->handle.info.depth = params->depth;
	TAILQ_INIT(&space->waiting);
	TAILQ_INIT(&space->deferred);
	err = loop_open(&space->loop, transmit, params->hooks);
	if (err) {
		free(space);
		return err;
	}
	loop_add_timer(&space->loop, &space->retry, retry);
	loop_add_timer(&space->loop, &space->give_up, give_up);
	if (handle_init(&space->handle) || paths_start(space) ||
	    await_paths(space) || describe(space, flags & O_ACCMODE)) {
		close_namespace(&space->handle);
		return -last_error.number;
	}
	loop_unlock(&space->loop);
	*handle = &space->handle;
	return 0;
}

EXPORTED void rdmastor_nvme_stop_waiting(struct rdmastor *handle)
{
	struct remote_namespace *space = namespace_of(handle);

	loop_lock(&space->loop);
	space->has_stopped_waiting = true;
	start_deferred(space, NEVER);
	loop_unlock(&space->loop);
}

EXPORTED double rdmastor_nvme_quiet_at(struct rdmastor *handle)
{
	double at;

	loop_lock(handle->loop);
	at = namespace_of(handle)->quiet_at;
	loop_unlock(handle->loop);
	return at;
}
