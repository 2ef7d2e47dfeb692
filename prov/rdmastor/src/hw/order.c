/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The order in which fi_getinfo() lists ports. Most programs take the first.
 *
 * The fastest come first, IPv4 before IPv6, and link-local addresses last. That
 * much is the same in every process.
 *
 * A domain sends from one device, so all processes of a job must choose ports
 * that reach each other. A port therefore trades places only with equally fast
 * ones on its network. Among those the nearest comes first, and equally near
 * ones are rotated, differently in each process, to spread the load.
 *
 * No order suits every caller. Most take the first entry, but Open MPI indexes
 * the list by its rank. With two processes and two ports, the first kind needs
 * opposite lists and the second equal ones, and no hint tells them apart. So
 * Open MPI, known by a symbol, gets the list unrotated.
 */
#include "hw/ports.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/job.h"
#include "base/log.h"
#include "hw/topology.h"

extern const char ompi_mpi_comm_world
	__attribute__((weak, visibility("default")));

/* An address of a port, while its network is being sorted. */
struct candidate {
	struct rs_port port;
	/* Its index in the list of all ports. */
	size_t slot;
	int nearness;
	/* Its port's index among equally near ones; the same once rotated. */
	size_t index, turn;
};

/* Unlike rank % base, this also varies over every second rank. */
static size_t digit_sum(size_t number, size_t base)
{
	size_t sum = 0;

	for (; number; number /= base)
		sum += number % base;
	return sum;
}

/* Which of @count equally near ports this process lists first. */
static size_t rotation(size_t count)
{
	unsigned int cores;
	size_t rank;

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
	/* All links share the link-local prefix, but are not connected. */
	if (reach == RS_REACH_NONE || rs_addr_is_link_local(&a->addr) ||
	    rs_addr_is_link_local(&b->addr) || a->ethernet != b->ethernet)
		return false;
	if (a->ethernet && a->bits_per_second != b->bits_per_second)
		return false;
	if (reach == RS_REACH_SUBNET)
		return !strcmp(a->subnet.text, b->subnet.text);
	return a->addr.sa.sa_family == b->addr.sa.sa_family;
}

/* How many distinct ports among @count candidates have that @nearness. */
static size_t count_ports(const struct candidate *network, size_t count,
			  int nearness)
{
	size_t ports = 0;

	for (size_t i = 0; i < count; i++)
		if (network[i].nearness == nearness)
			ports = rs_max(ports, network[i].index + 1);
	return ports;
}

static bool precedes(const struct candidate *a, const struct candidate *b)
{
	if (a->nearness != b->nearness)
		return a->nearness > b->nearness;
	return a->turn != b->turn ? a->turn < b->turn : a->slot < b->slot;
}

/* Permutes the members of @network among the slots that they have in @ports. */
static void order_network(struct rs_port *ports, struct candidate *network,
			  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct candidate *own = &network[i];

		own->nearness = rs_topology_nearness(&own->port.locality);
		own->index = count_ports(network, i, own->nearness);
		for (size_t j = 0; j < i; j++)
			if (same_port(&network[j].port, &own->port))
				own->index = network[j].index;
	}
	for (struct candidate *own = network; own < network + count; own++) {
		size_t n = count_ports(network, count, own->nearness);

		own->turn = n ? (own->index + n - rotation(n)) % n : 0;
	}
	for (size_t i = 0; i < count; i++) {
		size_t ahead = 0;

		for (size_t j = 0; j < count; j++)
			ahead += precedes(&network[j], &network[i]);
		ports[network[ahead].slot] = network[i].port;
	}
}

/*
 * Collects the network of ports[@first], and returns its size. Returns 0 if it
 * has been sorted already, or must keep its order.
 */
static size_t collect_network(const struct rs_port *ports, size_t count,
			      size_t first, enum rs_reach reach,
			      struct candidate *network)
{
	bool has_choice = false, isolated = false;
	size_t members = 0;

	for (size_t i = 0; i < count; i++) {
		if (!same_network(&ports[first], &ports[i], reach))
			continue;
		if (i < first)
			return 0;
		has_choice |= !same_port(&ports[first], &ports[i]);
		isolated |= ports[i].drops_local_traffic;
		network[members++] = (struct candidate){ .port = ports[i],
							 .slot = i };
	}
	if (has_choice && isolated && reach == RS_REACH_SUBNET) {
		rs_info("not offering the nearest port of %s first, since its ports cannot reach each other: that takes IPv4, with accept_local=1 and rp_filter=0 or 2\n",
			ports[first].subnet.text);
		return 0;
	}
	return has_choice ? members : 0;
}

/*
 * An InfiniBand link may come up degraded on one host, which must still choose
 * the same subnet as its peers. So all count as having the speed @infiniband.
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

/* An insertion sort, since qsort() need not be stable. */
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
			      collect_network(ports, count, first, reach,
					      network));
	free(network);
	return 0;
}
