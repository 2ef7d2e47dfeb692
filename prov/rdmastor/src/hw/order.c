/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "hw/order.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/job.h"
#include "base/log.h"
#include "hw/topology.h"

/* It has an address only in a process that has loaded Open MPI. */
extern const char ompi_mpi_comm_world
	__attribute__((weak, visibility("default")));

/* An address of a port, among the others on its network. */
struct candidate {
	struct rs_port port;
	/* Its place in the list. */
	size_t slot;
	/* Whether no earlier address is of the same port. */
	bool leads;
	int nearness;
	size_t wait;
};

/* Unlike a remainder, this also spreads every second rank over two ports. */
static size_t digit_sum(size_t number, size_t base)
{
	size_t sum = 0;

	for (; number; number /= base)
		sum += number % base;
	return sum;
}

/* Which of @count equally near ports this process should take. */
static size_t turn_among(size_t count)
{
	unsigned int cores;
	size_t rank;

	/* Open MPI indexes our list by its rank, which would undo a turn. */
	if (count < 2 || &ompi_mpi_comm_world)
		return 0;
	if (rs_job_local_rank(&rank))
		return digit_sum(rank, count) % count;
	if (rs_topology_own_cores(&cores))
		return digit_sum(cores, count) % count;
	return (size_t)getpid() % count;
}

static bool same_port(const struct rs_port *a, const struct rs_port *b)
{
	return a->number == b->number &&
	       !strcmp(a->locality.device, b->locality.device);
}

static bool same_network(const struct rs_port *a, const struct rs_port *b,
			 enum rs_reach reach)
{
	/*
	 * Every link has the same link-local prefix, and no router joins two.
	 */
	if (reach == RS_REACH_NONE || rs_addr_is_link_local(&a->addr) ||
	    rs_addr_is_link_local(&b->addr) || a->ethernet != b->ethernet)
		return false;
	if (a->ethernet && a->bits_per_second != b->bits_per_second)
		return false;
	if (reach == RS_REACH_SUBNET)
		return !strcmp(a->subnet.text, b->subnet.text);
	return a->addr.sa.sa_family == b->addr.sa.sa_family;
}

/* How many equally near ports this process prefers to that of @own. */
static size_t wait_of(const struct candidate *own,
		      const struct candidate *network, size_t count)
{
	size_t equals = 0, index = 0;

	for (const struct candidate *at = network; at < network + count; at++) {
		if (!at->leads || at->nearness != own->nearness)
			continue;
		if (same_port(&at->port, &own->port))
			index = equals;
		equals++;
	}
	return equals ? (index + equals - turn_among(equals)) % equals : 0;
}

static bool precedes(const struct candidate *a, const struct candidate *b)
{
	if (a->nearness != b->nearness)
		return a->nearness > b->nearness;
	return a->wait != b->wait ? a->wait < b->wait : a->slot < b->slot;
}

/* Gives the slots that @network has in @ports to its members in a new order. */
static void order_network(struct rs_port *ports, struct candidate *network,
			  size_t count)
{
	struct candidate *const end = network + count;

	for (struct candidate *own = network; own < end; own++) {
		own->nearness = rs_topology_nearness(&own->port.locality);
		own->leads = true;
		for (const struct candidate *at = network; at < own; at++)
			own->leads &= !same_port(&at->port, &own->port);
	}
	for (struct candidate *own = network; own < end; own++)
		own->wait = wait_of(own, network, count);
	for (const struct candidate *own = network; own < end; own++) {
		size_t ahead = 0;

		for (const struct candidate *at = network; at < end; at++)
			ahead += precedes(at, own);
		ports[network[ahead].slot] = own->port;
	}
}

/* Returns 0 unless ports[@first] is the first on a network with a choice. */
static size_t gather(const struct rs_port *ports, size_t count, size_t first,
		     enum rs_reach reach, struct candidate *network)
{
	bool has_choice = false, shunned = false;
	size_t members = 0;

	for (size_t i = 0; i < count; i++) {
		if (!same_network(&ports[first], &ports[i], reach))
			continue;
		if (i < first)
			return 0;
		has_choice |= !same_port(&ports[first], &ports[i]);
		shunned |= ports[i].shuns_own_host;
		network[members++] = (struct candidate){ .port = ports[i],
							 .slot = i };
	}
	if (has_choice && shunned && reach == RS_REACH_SUBNET) {
		rs_info("not offering the nearest port of %s first, since its ports cannot reach each other: that takes IPv4, with accept_local=1 and rp_filter=0 or 2\n",
			ports[first].subnet.text);
		return 0;
	}
	return has_choice ? members : 0;
}

/*
 * An InfiniBand link may come up slower on one host, which must not then choose
 * another subnet than its peers. So each counts as the fastest, @infiniband.
 */
static bool outranks(const struct rs_port *a, const struct rs_port *b,
		     size_t infiniband)
{
	size_t a_speed = a->ethernet ? a->bits_per_second : infiniband;
	size_t b_speed = b->ethernet ? b->bits_per_second : infiniband;

	if (rs_addr_is_link_local(&a->addr) != rs_addr_is_link_local(&b->addr))
		return rs_addr_is_link_local(&b->addr);
	if (a_speed != b_speed)
		return a_speed > b_speed;
	return a->addr.sa.sa_family == AF_INET &&
	       b->addr.sa.sa_family != AF_INET;
}

/* Equals keep their order, which qsort() does not promise. */
static void sort_by_rank(struct rs_port *ports, size_t count)
{
	size_t infiniband = 0;

	for (size_t i = 0; i < count; i++)
		if (!ports[i].ethernet)
			infiniband = rs_max(infiniband,
					    ports[i].bits_per_second);
	for (size_t i = 1; i < count; i++) {
		struct rs_port port = ports[i];
		size_t at = i;

		for (; at && outranks(&port, &ports[at - 1], infiniband); at--)
			ports[at] = ports[at - 1];
		ports[at] = port;
	}
}

int rs_ports_order(struct rs_port *ports, size_t count, enum rs_reach reach)
{
	struct candidate *network;

	if (count < 2)
		return 0;
	network = calloc(count, sizeof(*network));
	if (!network)
		return -ENOMEM;
	sort_by_rank(ports, count);
	for (size_t first = 0; first < count; first++)
		order_network(ports, network,
			      gather(ports, count, first, reach, network));
	free(network);
	return 0;
}
