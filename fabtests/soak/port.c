/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "soak/port.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#include <rdma/fi_domain.h>

#include "common/program.h"

#define POLLS_BEFORE_SLEEP 4

static void end(struct operation *operation, size_t received, int err)
{
	struct batch *batch;
	unsigned int bit;

	if (!operation)
		ft_fail("a completion has no context: %s", fi_strerror(err));
	batch = operation->batch;
	bit = 1U << (operation - batch->operations);
	operation->received = received;
	operation->err = err;
	if (!(atomic_fetch_and(&batch->activity->pending, ~bit) & bit))
		ft_fail("an operation has completed twice");
	sem_post(&batch->ended);
}

static void take(struct port *port, const struct fi_cq_msg_entry *entries,
		 ssize_t result)
{
	struct fi_cq_err_entry error = { 0 };

	for (ssize_t i = 0; i < result; i++)
		end(entries[i].op_context, entries[i].len, 0);
	if (result == -FI_EAVAIL) {
		result = fi_cq_readerr(port->endpoint.cq, &error, 0);
		if (result > 0)
			end(error.op_context, 0, error.err);
	}
	/* Another thread may have been first, even to an error. */
	if (result != -FI_EAGAIN && result != -FI_EINTR &&
	    result != -FI_ECANCELED)
		ft_check("reading the CQ", result);
}

static void poll_once(struct port *port)
{
	struct fi_cq_msg_entry entries[BURST];

	take(port, entries, fi_cq_read(port->endpoint.cq, entries, BURST));
	sched_yield();
}

/* It has no time-out, so that a lost wake-up shows as a hang. */
static void *read_completions(void *argument)
{
	struct fi_cq_msg_entry entries[BURST];
	struct port *port = argument;

	while (!port->is_closing)
		take(port, entries,
		     fi_cq_sread(port->endpoint.cq, entries, BURST, NULL, -1));
	return NULL;
}

static struct fi_info *find_provider(const struct ft_endpoint_options *options,
				     size_t port_number)
{
	struct fi_info *info, *hints = ft_hints(options);
	char service[8];
	int result;

	hints->caps |= FI_DIRECTED_RECV;
	snprintf(service, sizeof(service), "%zu", port_number);
	result = fi_getinfo(FI_VERSION(1, 17), options->source, service,
			    FI_SOURCE, hints, &info);
	fi_freeinfo(hints);
	if (result)
		ft_no_provider(options, result);
	return info;
}

void port_open(struct port *port, struct board *board, unsigned int index)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG,
				      .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct ft_endpoint *own = &port->endpoint;

	*port = (struct port){ .board = board,
			       .seat = &board->seats[index],
			       .index = index,
			       .peers_lock = PTHREAD_MUTEX_INITIALIZER };
	own->info = find_provider(&board->options.endpoint, port->seat->port);
	ft_check("fi_fabric",
		 fi_fabric(own->info->fabric_attr, &own->fabric, NULL));
	ft_check("fi_domain",
		 fi_domain(own->fabric, own->info, &own->domain, NULL));
	ft_check("fi_cq_open",
		 fi_cq_open(own->domain, &cq_attr, &own->cq, NULL));
	ft_check("fi_av_open",
		 fi_av_open(own->domain, &av_attr, &own->av, NULL));
	own->ep = ft_endpoint_enable(own, own->info);
	port->seat->name = ft_endpoint_name(own);
	if (pthread_create(&port->reader, NULL, read_completions, port))
		ft_fail("cannot start a thread");
}

void port_close(struct port *port)
{
	port->is_closing = true;
	ft_check("fi_cq_signal", fi_cq_signal(port->endpoint.cq));
	pthread_join(port->reader, NULL);
	ft_endpoint_close(&port->endpoint);
}

/* A peer that is back under its old name needs nothing done. */
static fi_addr_t address_of(struct port *port, unsigned int index)
{
	const struct ft_name *name = &port->board->seats[index].name;
	__auto_type peer = &port->peers[index];
	fi_addr_t address;

	pthread_mutex_lock(&port->peers_lock);
	if (memcmp(&peer->name, name, sizeof(*name)) != 0) {
		if (peer->is_known)
			ft_check("fi_av_remove",
				 fi_av_remove(port->endpoint.av, &peer->address,
					      1, 0));
		peer->address = ft_endpoint_add_peer(&port->endpoint, name);
		peer->name = *name;
		peer->is_known = true;
	}
	address = peer->address;
	pthread_mutex_unlock(&port->peers_lock);
	return address;
}

bool port_hold(struct port *port, unsigned int peer, fi_addr_t *address)
{
	port->seat->holds[peer]++;
	if (!port->board->seats[peer].is_up) {
		port_let_go(port, peer);
		return false;
	}
	*address = address_of(port, peer);
	return true;
}

void port_let_go(struct port *port, unsigned int peer)
{
	port->seat->holds[peer]--;
}

void batch_init(struct batch *batch, struct port *port,
		struct activity *activity)
{
	*batch = (struct batch){ .port = port, .activity = activity };
	sem_init(&batch->ended, 0, 0);
}

void *batch_add(struct batch *batch)
{
	struct operation *operation = &batch->operations[batch->count];

	*operation = (struct operation){ .batch = batch };
	batch->activity->pending |= 1U << batch->count++;
	return operation;
}

bool batch_posted(struct batch *batch, ssize_t result)
{
	if (result == -FI_EAGAIN)
		poll_once(batch->port);
	else if (result)
		end(&batch->operations[batch->count - 1], 0, (int)-result);
	return result != -FI_EAGAIN;
}

int batch_await(struct batch *batch)
{
	int err = 0;

	for (int i = 0; i < POLLS_BEFORE_SLEEP && batch->activity->pending; i++)
		poll_once(batch->port);
	for (unsigned int i = 0; i < batch->count;)
		i += !sem_wait(&batch->ended);
	while (batch->count)
		if (batch->operations[--batch->count].err)
			err = batch->operations[batch->count].err;
	return err;
}
