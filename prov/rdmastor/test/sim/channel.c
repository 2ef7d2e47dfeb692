/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Event queues, which stand for all the descriptors that a worker watches. */
#include <errno.h>
#include <stdlib.h>

#include "sim/core.h"

/* Above any real descriptor, so that a system call on one fails. */
#define FIRST_FD (1 << 30)

void sim_channel_open(struct sim_channel *channel)
{
	channel->fd = FIRST_FD + (int)sim_table_add(&sim.channels, channel);
	TAILQ_INIT(&channel->events);
}

void sim_channel_close(struct sim_channel *channel)
{
	struct sim_event *event;

	while ((event = sim_channel_pop(channel)))
		free(event);
	sim.channels.slots[channel->fd - FIRST_FD] = NULL;
}

struct sim_channel *sim_channel_find(int fd)
{
	if (fd < FIRST_FD)
		return NULL;
	return sim_table_get(&sim.channels, (size_t)(fd - FIRST_FD));
}

void sim_channel_push(struct sim_channel *channel, struct sim_event *event)
{
	TAILQ_INSERT_TAIL(&channel->events, event, link);
	if (channel->watcher)
		sim_thread_notify(channel->watcher);
}

struct sim_event *sim_channel_pop(struct sim_channel *channel)
{
	struct sim_event *event = TAILQ_FIRST(&channel->events);

	if (event)
		TAILQ_REMOVE(&channel->events, event, link);
	else
		errno = EAGAIN;
	return event;
}

void sim_channel_withdraw(struct sim_channel *channel, const void *subject)
{
	struct sim_event *event, *next;

	for (event = TAILQ_FIRST(&channel->events); event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->subject == subject) {
			TAILQ_REMOVE(&channel->events, event, link);
			free(event);
		}
	}
}
