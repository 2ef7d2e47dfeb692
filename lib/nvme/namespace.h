/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A namespace behind a handle, with a controller on each of its paths.
 *
 * Commands go to one path: a live one in the best ANA state. The others are
 * kept alive, and those that are down are tried again. A controller is used
 * only if it has the very same namespace, which is checked again after a pause.
 * When one is lost, its commands are made again, and unstable writes that were
 * not flushed count as lost.
 *
 * A lost controller may not have noticed, and may yet carry out a write that it
 * holds, over whatever is written later. So no write is sent until its
 * keep-alive timer must have stopped it. Reads go on.
 */
#ifndef LIB_NVME_NAMESPACE_H
#define LIB_NVME_NAMESPACE_H

#include "lib/handle.h"
#include "lib/nvme/controller.h"

struct path {
	struct controller controller;
	struct remote_namespace *space;
	struct address address;
	/* Its controller has been seen to have the namespace, or another one.
	 */
	bool is_usable, is_foreign;
	bool has_been_tried;
	double down_at;
	/* When it last said that it cannot reach the namespace. */
	double refused_at;
	struct timer reconnect;
	/* Opens the fabric, and leaves it or the reason here. */
	struct slow_job opening;
	struct fabric opened;
	int open_status;
	struct error open_error;
};

struct remote_namespace {
	struct rdmastor handle;
	struct loop loop;
	struct nvme_params params;

	/* As the first controller gave them. The size is 0 until then. */
	struct namespace_facts facts;
	char serial[20];
	/* NULL while none is usable. */
	struct path *current;
	/* Why the latest path went down. */
	struct error error;
	bool has_tried_all, has_path_or_tried_all;
	bool is_closing, has_stopped_waiting;

	struct commands waiting, deferred;
	uint64_t successes;
	struct timer retry;
	/* When the waiting commands fail for want of a path. */
	struct timer give_up;
	/* Until when a lost controller may carry out writes, or 0. */
	double quiet_at;
	bool has_explained_wait;
	struct path paths[];
};

static inline struct remote_namespace *namespace_of(struct rdmastor *handle)
{
	return CONTAINER_OF(handle, struct remote_namespace, handle);
}

/* paths.c */
int paths_start(struct remote_namespace *space);
void paths_stop(struct remote_namespace *space);
/* Commands are waiting. False if no path can ever come. */
bool paths_hurry(struct remote_namespace *space);
/* From the status of a command. */
void path_note_status(struct path *path, int status);

#endif
