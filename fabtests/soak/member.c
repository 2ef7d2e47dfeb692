/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "soak/member.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "common/program.h"
#include "soak/exchange.h"

#define MMAP_THRESHOLD (1024 * 1024)
#define PLANTED_LEAK (256 * FT_KIB)

static void *start_exchanges(void *argument)
{
	struct worker *worker = argument;
	const struct board *board = worker->batch.port->board;

	while (!board->is_over)
		if (!exchange_start(worker) && board->is_paused)
			usleep(NAP_USEC);
	return NULL;
}

static void *serve_exchanges(void *worker)
{
	while (exchange_serve(worker))
		;
	return NULL;
}

static void plant_leak(enum plant plant)
{
	static void *volatile lost;

	if (plant == PLANT_MEMORY) {
		lost = ft_alloc(1, PLANTED_LEAK);
		memset(lost, 1, PLANTED_LEAK);
	}
	if (plant == PLANT_DESCRIPTOR)
		ft_check("dup", dup(STDERR_FILENO));
}

/* A cache need not drop unmapped memory until it is used, a moment later. */
static void use_cache(struct port *port)
{
	static char byte;
	struct fid_mr *region;

	usleep(NAP_USEC);
	ft_check("fi_mr_reg",
		 fi_mr_reg(port->endpoint.domain, &byte, 1, FI_REMOTE_READ, 0,
			   0, 0, &region, NULL));
	ft_check("closing a region", fi_close(&region->fid));
}

/* With our own buffers gone, what is left is the provider's. */
static void report_footprint(struct port *port, struct worker *workers,
			     size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t slot = 0; slot < BURST; slot++)
			buffer_release(&workers[i].buffers[slot]);
	plant_leak(port->board->options.plant);
	malloc_trim(0);
	use_cache(port);
	port->seat->footprint = footprint_of_self();
	port->seat->owes_footprint = false;
}

/* A server may be about to post the receive that is to be cancelled. */
static void stop(struct worker *worker)
{
	struct fid *ep = &worker->batch.port->endpoint.ep->fid;

	while (pthread_tryjoin_np(worker->thread, NULL)) {
		fi_cancel(ep, &worker->batch.operations[0]);
		usleep(NAP_USEC);
	}
}

void member_run(struct board *board, unsigned int index)
{
	size_t count = 2 * board->options.threads;
	struct worker *workers = ft_alloc(count, sizeof(*workers));
	struct seat *seat = &board->seats[index];
	uint64_t random = ft_scramble(ft_scramble(board->options.seed) +
				      seat->generation * MEMBERS + index);
	struct port port;

	/* Otherwise malloc_trim() leaves megabytes of our own buffers behind.
	 */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	port_open(&port, board, index);
	seat->is_up = true;
	for (size_t i = 0; i < count; i++) {
		workers[i].random = ft_scramble(random + i);
		batch_init(&workers[i].batch, &port, &seat->activities[i]);
		if (pthread_create(&workers[i].thread, NULL,
				   i % 2 ? serve_exchanges : start_exchanges,
				   &workers[i]))
			ft_fail("cannot start a thread");
	}
	while (!board->is_over) {
		if (seat->owes_footprint)
			report_footprint(&port, workers, count);
		usleep(NAP_USEC);
	}
	for (size_t i = 0; i < count; i++)
		stop(&workers[i]);
	port_close(&port);
	free(workers);
}
