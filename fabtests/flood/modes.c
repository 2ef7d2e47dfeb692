/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "flood/modes.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/program.h"

enum {
	SENDER,
	RECEIVER
};

static struct flow *create_flow(struct process *process,
				const struct flow_config *config,
				unsigned int id)
{
	return flow_create(config, &process->endpoint, process->peer,
			   process->side, id);
}

static void start_one_way(struct flow *flow, const struct process *process,
			  size_t messages)
{
	if (process->side == SENDER)
		flow_start(flow, messages, 0);
	else
		flow_start(flow, 0, messages);
}

static struct flow *run_one_way(struct process *process,
				const struct flow_config *config,
				size_t messages)
{
	struct flow *flow = create_flow(process, config, 0);

	start_one_way(flow, process, messages);
	flow_finish(flow);
	return flow;
}

/* Keeps the endpoint going for as long as the other process needs it. */
static void close_together(struct process *process)
{
	process_signal(process);
	while (!process_signalled(process))
		if (!flow_poll(&process->endpoint))
			sched_yield();
	ft_endpoint_close(&process->endpoint);
}

static void two_way(struct process *process, const struct flood *flood)
{
	struct flow *flow = create_flow(process, &flood->flow, 0);

	flow_start(flow, flood->messages, flood->messages);
	flow_finish(flow);
	close_together(process);
	flow_destroy(flow);
}

/* Only a completion promises anything here, so nothing is injected. */
static void exit_abruptly(struct process *process, const struct flood *flood,
			  unsigned int leaver)
{
	struct flow_config config = flood->flow;
	struct flow *flow;

	config.inject = INJECT_NONE;
	flow = run_one_way(process, &config, flood->messages);
	if (process->side == leaver)
		_exit(0);
	ft_endpoint_close(&process->endpoint);
	flow_destroy(flow);
}

static void sender_exits(struct process *process, const struct flood *flood)
{
	exit_abruptly(process, flood, SENDER);
}

static void receiver_exits(struct process *process, const struct flood *flood)
{
	exit_abruptly(process, flood, RECEIVER);
}

static void inject_close(struct process *process, const struct flood *flood)
{
	size_t inject_size = process->endpoint.info->tx_attr->inject_size;
	struct flow_config config = flood->flow;
	struct flow *flow;

	config.inject = INJECT_ALL;
	if (config.max_size > inject_size)
		config.max_size = inject_size;
	flow = run_one_way(process, &config, flood->messages);
	ft_endpoint_close(&process->endpoint);
	flow_destroy(flow);
}

/*
 * The greeting can complete only if the sleeping receiver has accepted the
 * connection. The flood behind it then runs out of credits before it wakes.
 */
static void idle_receiver(struct process *process, const struct flood *flood)
{
	struct flow_config config = flood->flow;
	struct flow *greeting, *flow = create_flow(process, &config, 1);

	config.inject = INJECT_NONE;
	config.max_size = 64;
	if (process->side == RECEIVER)
		process_sleep(process);
	greeting = run_one_way(process, &config, 1);
	start_one_way(flow, process, flood->messages);
	if (process->side == SENDER)
		process_signal(process);
	flow_finish(flow);
	close_together(process);
	flow_destroy(greeting);
	flow_destroy(flow);
}

struct worker {
	pthread_t thread;
	struct flow *flow;
	size_t messages;
};

static void *work(void *argument)
{
	struct worker *worker = argument;

	flow_start(worker->flow, worker->messages, worker->messages);
	flow_finish(worker->flow);
	return NULL;
}

static void threads(struct process *process, const struct flood *flood)
{
	struct worker *workers = ft_alloc(flood->threads, sizeof(*workers));

	for (unsigned int i = 0; i < flood->threads; i++) {
		int error;

		workers[i].flow = create_flow(process, &flood->flow, i);
		workers[i].messages = flood->messages;
		error = pthread_create(&workers[i].thread, NULL, work,
				       &workers[i]);
		if (error)
			ft_fail("pthread_create: %s", strerror(error));
	}
	for (unsigned int i = 0; i < flood->threads; i++)
		pthread_join(workers[i].thread, NULL);
	close_together(process);
	for (unsigned int i = 0; i < flood->threads; i++)
		flow_destroy(workers[i].flow);
	free(workers);
}

const struct flood_mode flood_modes[] = {
	{ "two-way", "both send and receive at once", two_way, false },
	{ "sender-exits", "the sender exits straight after its completions",
	  sender_exits, false },
	{ "receiver-exits", "the receiver exits straight after its receives",
	  receiver_exits, false },
	{ "inject-close", "the sender injects, then closes at once",
	  inject_close, false },
	{ "idle-receiver",
	  "the receiver makes no calls while the sender starts", idle_receiver,
	  false },
	{ "threads", "two-way, by several threads on one endpoint", threads,
	  true },
	{ 0 },
};
