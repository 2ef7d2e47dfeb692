/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keeps a namespace's controllers up, and chooses the one to use. */
#include <inttypes.h>

#include "lib/nvme/namespace.h"

/* Between tries, while commands wait for a path and while none does. */
#define RECONNECT_SECONDS 0.2
#define IDLE_RECONNECT_SECONDS 2

static unsigned int rank(const struct path *path)
{
	return MIN(path->controller.ana_state, NVME_ANA_STATE_INACCESSIBLE);
}

/* Those that refuse commands take turns, since their state may be stale. */
static bool is_better(const struct path *path, const struct path *other)
{
	if (rank(path) != rank(other))
		return rank(path) < rank(other);
	return rank(path) == NVME_ANA_STATE_INACCESSIBLE &&
	       path->refused_at < other->refused_at;
}

static void choose_path(struct remote_namespace *space)
{
	struct path *best = space->current && space->current->is_usable ?
				    space->current :
				    NULL;

	for (size_t i = 0; i < space->params.path_count; i++)
		if (space->paths[i].is_usable &&
		    (!best || is_better(&space->paths[i], best)))
			best = &space->paths[i];
	/* A flush covers only its own controller's writes. */
	if (best != space->current)
		handle_lose_unflushed(&space->handle);
	space->current = best;
}

void path_note_status(struct path *path, int status)
{
	controller_note_status(&path->controller, status);
	if (is_path_status(status)) {
		path->controller.ana_state = NVME_ANA_STATE_INACCESSIBLE;
		path->refused_at = now();
		choose_path(path->space);
	} else if (rank(path) == NVME_ANA_STATE_INACCESSIBLE) {
		path->controller.ana_state = NVME_ANA_STATE_NONOPTIMIZED;
	}
}

static bool has_namespace(struct remote_namespace *space,
			  const struct controller *controller)
{
	static const struct namespace_names none;
	const struct namespace_facts *found = &controller->space;
	const char *serial = controller->facts.identity.sn;
	struct namespace_facts *known = &space->facts;

	if (!known->size) {
		*known = *found;
		memcpy(space->serial, serial, sizeof(space->serial));
	}
	if (found->size < known->size ||
	    found->block_size != known->block_size ||
	    memcmp(&found->names, &known->names, sizeof(none)) != 0)
		return false;
	return memcmp(&known->names, &none, sizeof(none)) != 0 ||
	       !memcmp(space->serial, serial, sizeof(space->serial));
}

static void note_down(struct path *path)
{
	struct remote_namespace *space = path->space;

	space->error = path->controller.error;
	path->is_usable = false;
	path->down_at = now();
	/* A target that is starting up may refuse in any way. */
	if (!path->is_foreign && !space->is_closing)
		timer_set(&space->loop, &path->reconnect,
			  path->down_at + IDLE_RECONNECT_SECONDS);
}

static void note_foreign(struct path *path)
{
	struct error error;

	error_format(&error, ESTALE,
		     "%s %s another namespace %" PRIu32
		     ": its size or its identifiers differ",
		     path->controller.fabric.name,
		     path->has_been_tried ? "came back with" : "has",
		     path->space->facts.nsid);
	path->is_foreign = true;
	controller_fail(&path->controller, &error);
}

/* A target that is setting up may fail to give it, which proves nothing. */
static bool lacks_uuid(const struct path *path)
{
	static const struct namespace_names none;
	const size_t len = sizeof(none.uuid);

	return memcmp(path->space->facts.names.uuid, none.uuid, len) != 0 &&
	       !memcmp(path->controller.space.names.uuid, none.uuid, len);
}

static void changed(struct controller *controller)
{
	struct path *path = CONTAINER_OF(controller, struct path, controller);
	struct remote_namespace *space = path->space;
	static const struct error nameless = {
		EIO, "the target no longer gives the namespace's UUID"
	};

	if (!controller_is_live(controller))
		note_down(path);
	else if (lacks_uuid(path))
		controller_fail(controller, &nameless);
	else if (has_namespace(space, controller))
		path->is_usable = true;
	else
		note_foreign(path);
	choose_path(space);

	path->has_been_tried = space->has_tried_all = true;
	for (size_t i = 0; i < space->params.path_count; i++)
		space->has_tried_all &= space->paths[i].has_been_tried;
	space->has_path_or_tried_all = space->current || space->has_tried_all;
}

/* It touches only what nobody else does while the path has no fabric. */
static void open_fabric(struct path *path, bool is_quiet)
{
	path->open_status = fabric_open(&path->opened, &path->address, is_quiet,
					&path->open_error);
}

static void retry_fabric(struct slow_job *job)
{
	open_fabric(CONTAINER_OF(job, struct path, opening), true);
}

static void take_fabric(struct path *path)
{
	struct controller *controller = &path->controller;

	controller->fabric = path->opened;
	if (!path->open_status) {
		controller_start(controller);
		return;
	}
	controller->error = path->open_error;
	changed(controller);
}

static void fabric_opened(struct timer *timer)
{
	struct path *path = CONTAINER_OF(timer, struct path, opening.finished);

	slow_job_join(&path->opening);
	take_fabric(path);
}

/* A port may be down at first. Looking for it again may take seconds. */
static void reconnect(struct timer *timer)
{
	struct path *path = CONTAINER_OF(timer, struct path, reconnect);

	if (path->controller.fabric.pools)
		controller_start(&path->controller);
	else if (slow_job_start(&path->opening))
		changed(&path->controller);
}

bool paths_hurry(struct remote_namespace *space)
{
	bool has_hope = false;

	for (size_t i = 0; i < space->params.path_count; i++) {
		struct path *path = &space->paths[i];
		const double at = path->down_at + RECONNECT_SECONDS;

		has_hope |= !path->is_foreign;
		if (path->reconnect.at < NEVER && path->reconnect.at > at)
			timer_set(&space->loop, &path->reconnect, at);
	}
	return has_hope;
}

int paths_start(struct remote_namespace *space)
{
	for (size_t i = 0; i < space->params.path_count; i++) {
		struct path *path = &space->paths[i];

		path->space = space;
		path->address = space->params.paths[i];
		path->controller.loop = &space->loop;
		path->controller.params = &space->params;
		path->controller.changed = changed;
		loop_add_timer(&space->loop, &path->reconnect, reconnect);
		path->opening.loop = &space->loop;
		path->opening.run = retry_fabric;
		loop_add_timer(&space->loop, &path->opening.finished,
			       fabric_opened);
		if (controller_init(&path->controller))
			return -last_error.number;
		open_fabric(path, !space->params.hooks);
		take_fabric(path);
		/* A name that nobody knows is a mistake, not an outage. */
		if (path->open_status == -ENXIO) {
			last_error = space->error;
			return -ENXIO;
		}
	}
	return 0;
}

void paths_stop(struct remote_namespace *space)
{
	space->is_closing = true;
	for (size_t i = 0; i < space->params.path_count; i++)
		space->paths[i].reconnect.at = NEVER;
	for (size_t i = 0; i < space->params.path_count; i++) {
		struct path *path = &space->paths[i];

		if (!path->opening.is_started)
			continue;
		slow_job_join(&path->opening);
		path->opening.finished.at = NEVER;
		fabric_close(&path->opened);
	}
	for (size_t i = 0; i < space->params.path_count; i++)
		if (space->paths[i].space)
			controller_stop(&space->paths[i].controller);
}
