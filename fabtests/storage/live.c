/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/live.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/program.h"
#include "storage/stall.h"

/* Spinning would take the processor from a software device. */
#define NAP_NS 500000

struct worker {
	struct live *live;
	uint32_t index;
	pthread_t thread;
};

struct host {
	struct ft_endpoint endpoint;
	struct stall stall;
};

struct live {
	struct rig rig;
	struct ft_endpoint endpoint;
	struct host *hosts;
	struct worker *workers;
	_Atomic bool stopping;
};

static struct live *live_of(struct rig *rig)
{
	return (struct live *)rig;
}

static void nap(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
}

static void *serve(void *arg)
{
	const struct worker *worker = arg;

	while (!worker->live->stopping)
		if (!server_step(worker->live->rig.server, worker->index))
			nap();
	return NULL;
}

static void turn(struct rig *rig)
{
	bool worked = false;

	for (uint32_t i = 0; i < rig->client_count; i++) {
		stall_watch(&live_of(rig)->hosts[i].stall);
		worked |= client_step(&rig->clients[i], ft_now_ns());
	}
	stall_watch(NULL);
	if (!worked)
		nap();
}

static void stall(struct rig *rig, uint32_t client)
{
	stall_begin(&live_of(rig)->hosts[client].stall);
}

static void resume(struct rig *rig, uint32_t client)
{
	stall_end_all();
}

/* Returns the server's address for it. */
static fi_addr_t add_client(struct live *live, uint32_t id,
			    struct ft_endpoint_options options)
{
	struct ft_endpoint *endpoint = &live->hosts[id].endpoint;
	struct ft_name name = ft_endpoint_name(&live->endpoint);

	options.threading = FI_THREAD_DOMAIN;
	ft_endpoint_open(endpoint, &options);
	client_open(&live->rig.clients[id], id, endpoint,
		    ft_endpoint_add_peer(endpoint, &name));
	name = ft_endpoint_name(endpoint);
	return ft_endpoint_add_peer(&live->endpoint, &name);
}

static void start_workers(struct live *live)
{
	live->workers = ft_alloc(live->rig.threads, sizeof(*live->workers));
	for (uint32_t i = 0; i < live->rig.threads; i++) {
		struct worker *worker = &live->workers[i];
		int err;

		worker->live = live;
		worker->index = i;
		err = pthread_create(&worker->thread, NULL, serve, worker);
		if (err)
			ft_fail("pthread_create: %s", strerror(err));
	}
}

struct rig *live_open(const struct ft_endpoint_options *options,
		      uint32_t clients, uint32_t threads)
{
	struct live *live = ft_alloc(1, sizeof(*live));
	fi_addr_t *addrs = ft_alloc(clients, sizeof(*addrs));

	live->rig = (struct rig){
		.threads = threads,
		.clients = ft_alloc(clients, sizeof(struct client)),
		.client_count = clients,
		.now = ft_now_ns,
		.turn = turn,
		.stall = stall,
		.resume = resume,
	};
	live->hosts = ft_alloc(clients, sizeof(*live->hosts));
	ft_endpoint_open(&live->endpoint, options);
	for (uint32_t i = 0; i < clients; i++)
		addrs[i] = add_client(live, i, *options);
	live->rig.server = server_open(&(struct server_config){
		&live->endpoint, addrs, clients, threads, ft_now_ns });
	free(addrs);
	start_workers(live);
	return &live->rig;
}

void live_close(struct rig *rig)
{
	struct live *live = live_of(rig);

	live->stopping = true;
	for (uint32_t i = 0; i < rig->threads; i++)
		pthread_join(live->workers[i].thread, NULL);
	ft_endpoint_close(&live->endpoint);
	server_close(rig->server);
	for (uint32_t i = 0; i < rig->client_count; i++) {
		client_close(&rig->clients[i]);
		ft_endpoint_close(&live->hosts[i].endpoint);
	}
	free(rig->clients);
	free(live->hosts);
	free(live->workers);
	free(live);
}
