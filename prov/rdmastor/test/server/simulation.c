/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "server/simulation.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/os.h"
#include "bed/bed.h"
#include "sim/sim.h"

/* Polling thousands of clients in every tick would take most of the run. */
#define TICKS_PER_SWEEP 250

struct host {
	struct bed_node *node;
	struct ft_endpoint endpoint;
	bool woken;
};

struct listener {
	const struct ibv_context *context;
	uint32_t client;
};

static struct simulation {
	struct host server;
	struct host *hosts;
	/* Sorted by context. */
	struct listener *listeners;
	/* The clients that have been sent something since their last step. */
	uint32_t *woken;
	uint32_t woken_count;
	uint64_t ticks;
} simulation;

static int compare_contexts(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct listener *)left)->context;
	uintptr_t b = (uintptr_t)((const struct listener *)right)->context;

	return (a > b) - (a < b);
}

static void wake(uint32_t client)
{
	if (!simulation.hosts[client].woken)
		simulation.woken[simulation.woken_count++] = client;
	simulation.hosts[client].woken = true;
}

static void wake_receiver(void *arg, struct ibv_qp *from, struct ibv_qp *to,
			  void *payload, size_t *len)
{
	const struct listener *listener =
		bsearch(&(struct listener){ .context = to->context },
			simulation.listeners, cluster.client_count,
			sizeof(*listener), compare_contexts);

	if (listener)
		wake(listener->client);
}

static void step(void)
{
	uint32_t first = (uint32_t)sim_random(cluster.threads);

	if (simulation.ticks++ % TICKS_PER_SWEEP == 0)
		for (uint32_t i = 0; i < cluster.client_count; i++)
			wake(i);
	while (simulation.woken_count) {
		uint32_t client = simulation.woken[--simulation.woken_count];

		simulation.hosts[client].woken = false;
		client_step(&cluster.clients[client], rs_now());
	}
	for (uint32_t i = 0; i < cluster.threads; i++)
		server_step((first + i) % cluster.threads);
	/* Workers add to the clock too, which must not slow the threads. */
	sim_advance(SIMULATION_TICK - rs_now() % SIMULATION_TICK);
}

static void stall(uint32_t client)
{
	sim_stall(simulation.hosts[client].node->verbs);
}

static void resume(uint32_t client)
{
	sim_resume(simulation.hosts[client].node->verbs);
}

static void open_host(struct host *host, enum fi_threading threading)
{
	struct fi_info *hints = bed_hints();
	struct bed_node *node;

	hints->caps = FI_MSG | FI_RMA;
	hints->domain_attr->threading = threading;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	node = bed_open(.hints = hints);
	host->node = node;
	host->endpoint = (struct ft_endpoint){ .info = node->info,
					       .domain = node->domain,
					       .cq = node->cq,
					       .ep = node->ep };
}

/* Each node has a few real descriptors. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	cr_assert(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	cr_assert(!setrlimit(RLIMIT_NOFILE, &limit));
}

/* bed_addr() would give every client a table of all the others. */
static fi_addr_t insert(struct host *from, const struct host *to)
{
	fi_addr_t addr;

	cr_assert_eq(fi_av_insert(from->node->av, &to->node->name, 1, &addr, 0,
				  NULL),
		     1);
	return addr;
}

void simulation_open(uint32_t clients)
{
	fi_addr_t *addrs = bed_zeros(clients * sizeof(*addrs));
	struct host *server = &simulation.server;

	simulation = (struct simulation){ 0 };
	cluster = (struct cluster){
		.threads = SIMULATION_THREADS,
		.clients = bed_zeros(clients * sizeof(*cluster.clients)),
		.client_count = clients,
		.now = rs_now,
		.step = step,
		.stall = stall,
		.resume = resume,
	};
	raise_file_limit();
	simulation.hosts = bed_zeros(clients * sizeof(*simulation.hosts));
	simulation.listeners = bed_zeros(clients * sizeof(struct listener));
	simulation.woken = bed_zeros(clients * sizeof(*simulation.woken));
	open_host(server, FI_THREAD_SAFE);
	for (uint32_t i = 0; i < clients; i++) {
		struct host *host = &simulation.hosts[i];

		open_host(host, FI_THREAD_DOMAIN);
		client_open(i, &host->endpoint, insert(host, server));
		addrs[i] = insert(server, host);
		simulation.listeners[i] = (struct listener){ host->node->verbs,
							     i };
	}
	qsort(simulation.listeners, clients, sizeof(struct listener),
	      compare_contexts);
	server_open(&server->endpoint, addrs);
	sim_tap_sends(wake_receiver, NULL);
}

void simulation_close(void)
{
	sim_tap_sends(NULL, NULL);
	bed_close(simulation.server.node);
	server_close();
	for (uint32_t i = 0; i < cluster.client_count; i++) {
		client_close(&cluster.clients[i]);
		bed_close(simulation.hosts[i].node);
	}
}
