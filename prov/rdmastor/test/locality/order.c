/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The order of a host's ports, which the one simulated device cannot show. */
#include "hw/ports.h"

#include <criterion/criterion.h>
#include <stdio.h>

#include "locality/machine.h"

#define MAX_PORTS 8
#define SUBNET "192.0.2.0/24"

static struct rs_port ports[MAX_PORTS];
static size_t count;
static enum rs_reach reach = RS_REACH_SUBNET;

static void set_up(void)
{
	machine_start();
	machine_describe(TWO_SOCKETS);
}

TestSuite(order, .init = set_up, .fini = machine_stop);

/* The label is kept as the firmware. Its first letter names the device. */
static struct rs_port *add(const char *label, int node, const char *subnet)
{
	struct rs_port *port = &ports[count++];
	char host[INET6_ADDRSTRLEN];
	struct rs_addrs addrs;

	snprintf(host, sizeof(host), "%.*s", (int)strcspn(subnet, "/"), subnet);
	cr_assert(!rs_addr_resolve_all(&addrs, host, NULL, AF_UNSPEC, true));
	port->addr = addrs.at[0];
	snprintf(port->subnet.text, sizeof(port->subnet.text), "%s", subnet);
	snprintf(port->firmware, sizeof(port->firmware), "%s", label);
	port->locality.device[0] = label[0];
	port->locality.node = node;
	return port;
}

/* The labels, as offered to a process that is bound to @cpus. */
static const char *order_on(const char *cpus)
{
	static char text[MAX_PORTS * sizeof(ports->firmware)];
	struct rs_port sorted[MAX_PORTS];
	char *end = text;

	machine.process_cpus = cpus;
	memcpy(sorted, ports, sizeof(ports));
	cr_assert(!rs_ports_order(sorted, count, reach));
	for (size_t i = 0; i < count; i++)
		end += sprintf(end, " %s", sorted[i].firmware);
	return text + 1;
}

#define expect_order(cpus, labels) cr_expect_str_eq(order_on(cpus), labels)

static void set_rank(const char *variable, unsigned int rank)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", rank);
	setenv(variable, text, 1);
}

static void expect_each_socket_to_take_its_own(void)
{
	for (machine.pid = 1000; machine.pid < 1002; machine.pid++) {
		expect_order(SOCKET_0, "a b");
		expect_order("1", "a b");
		expect_order("11", "a b");
		expect_order(SOCKET_1, "b a");
		expect_order("4", "b a");
		expect_order("15", "b a");
	}
	cr_expect_eq(machine.loads, 1);
}

Test(order, the_device_on_the_callers_socket_comes_first)
{
	add("a", 0, SUBNET);
	add("b", 1, SUBNET);
	expect_each_socket_to_take_its_own();
}

Test(order, an_xml_file_overrules_the_kernel)
{
	unsetenv("HWLOC_SYNTHETIC");
	machine_describe_in_xml("a", "b");
	add("a", 1, SUBNET);
	add("b", RS_NO_NODE, SUBNET);
	expect_each_socket_to_take_its_own();
}

Test(order, the_calling_thread_counts_and_not_the_process)
{
	add("a", 0, SUBNET);
	add("b", 1, SUBNET);
	machine.thread_cpus = "5";
	expect_order(SOCKET_0, "b a");
}

Test(order, another_node_of_the_socket_is_nearer_than_another_socket)
{
	machine_describe("pack:2 group:2 [numa] core:2 pu:1");
	add("a", 0, SUBNET);
	add("b", 2, SUBNET);
	add("c", 3, SUBNET);
	expect_order("2-3", "a b c");
	expect_order("4-5", "b c a");
	expect_order("6-7", "c b a");
}

Test(order, a_device_with_no_known_place_follows_a_near_one)
{
	add("a", RS_NO_NODE, SUBNET);
	add("b", 7, SUBNET);
	add("c", 1, SUBNET);
	expect_order(SOCKET_1, "c a b");
}

Test(order, consecutive_pids_take_turns_and_each_keeps_its_own)
{
	static const char *const turns[] = { "a b c d", "b c a d", "c a b d" };

	add("a", 0, SUBNET);
	add("b", 0, SUBNET);
	add("c", 0, SUBNET);
	add("d", 1, SUBNET);
	for (machine.pid = 3000; machine.pid < 3007; machine.pid++) {
		expect_order(SOCKET_0, turns[machine.pid % 3]);
		expect_order(SOCKET_0, turns[machine.pid % 3]);
	}
}

Test(order, a_process_on_both_sockets_is_as_near_to_either_device)
{
	add("a", 0, SUBNET);
	add("b", 1, SUBNET);
	expect_order("0-15", "a b");
	expect_order("3-7", "a b");
	machine.pid++;
	expect_order("0-15", "b a");
	expect_order("0-4", "b a");
}

/* Each has the same pid here, as in containers. */
Test(order, processes_with_cores_of_their_own_take_turns)
{
	static const char *const pairs[][2] = {
		{ "0", "1" }, { "0,8", "1,9" },	  { "2", "3" },
		{ "0", "2" }, { "0-1", "2-3" },	  { "0-1,8-9", "2-3,10-11" },
		{ "4", "5" }, { "6,14", "7,15" },
	};

	add("a", 0, SUBNET);
	add("b", 0, SUBNET);
	for (size_t i = 0; i < RS_ARRAY_SIZE(pairs); i++) {
		char first = *order_on(pairs[i][0]);

		cr_expect_neq(*order_on(pairs[i][1]), first, "%s and %s",
			      pairs[i][0], pairs[i][1]);
	}
}

Test(order, ranks_that_alternate_between_sockets_use_all_four_devices)
{
	static const char *const variables[] = { "SLURM_LOCALID",
						 "MPI_LOCALRANKID" };

	add("a", 0, SUBNET);
	add("b", 0, SUBNET);
	add("c", 1, SUBNET);
	add("d", 1, SUBNET);
	/* The second is that of a launcher within a job of the first. */
	for (size_t i = 0; i < RS_ARRAY_SIZE(variables); i++) {
		unsigned int users[4] = { 0 };

		for (unsigned int rank = 0; rank < 8; rank++) {
			set_rank(variables[i], rank);
			users[*order_on(rank % 2 ? SOCKET_1 : SOCKET_0) -
			      'a']++;
		}
		for (size_t device = 0; device < 4; device++)
			cr_expect_eq(users[device], 2);
	}
}

Test(order, a_rank_that_is_no_number_is_ignored)
{
	add("a", 0, SUBNET);
	add("b", 0, SUBNET);
	setenv("SLURM_LOCALID", "none", 1);
	machine.pid = 1001;
	expect_order(SOCKET_0, "b a");
}

Test(order, a_port_takes_one_turn_however_many_addresses_it_has)
{
	add("a1", 0, SUBNET);
	add("a2", 0, SUBNET);
	add("b", 0, SUBNET);
	expect_order(SOCKET_0, "a1 a2 b");
	machine.pid++;
	expect_order(SOCKET_0, "b a1 a2");
}

Test(order, two_ports_of_one_device_take_turns)
{
	add("a1", 0, SUBNET)->number = 1;
	add("a2", 0, SUBNET)->number = 2;
	machine.pid = 1001;
	expect_order(SOCKET_0, "a2 a1");
}

static void add_two_rails(void)
{
	add("a", 0, SUBNET);
	add("b", 1, "203.0.113.0/24");
	add("a6", 0, "2001:db8:a::/64");
	add("b6", 1, "2001:db8:b::/64");
	add("a-link", 0, "fe80::/64");
	add("b-link", 1, "fe80::/64");
}

Test(order, separate_subnets_keep_their_order_and_load_no_topology)
{
	add_two_rails();
	expect_order(SOCKET_1, "a b a6 b6 a-link b-link");
	cr_expect_eq(machine.loads, 0);
}

Test(order, routed_subnets_change_places_within_a_family)
{
	add_two_rails();
	reach = RS_REACH_ROUTED;
	expect_order(SOCKET_1, "b a b6 a6 a-link b-link");
}

Test(order, ports_that_cannot_reach_each_other_keep_their_order)
{
	add("a", 0, SUBNET);
	add("b", 1, SUBNET)->drops_local_traffic = true;
	expect_order(SOCKET_1, "a b");
	reach = RS_REACH_ROUTED;
	expect_order(SOCKET_1, "b a");
}

Test(order, no_router_joins_infiniband_and_roce)
{
	add("a", 0, SUBNET);
	add("b", 1, "203.0.113.0/24")->ethernet = true;
	reach = RS_REACH_ROUTED;
	expect_order(SOCKET_1, "a b");
}

Test(order, each_subnet_keeps_its_slots)
{
	add("a", 0, SUBNET);
	add("b", 0, "203.0.113.0/24");
	add("c", 1, SUBNET);
	add("d", 1, "203.0.113.0/24");
	expect_order(SOCKET_1, "c d a b");
	reach = RS_REACH_NONE;
	expect_order(SOCKET_1, "a b c d");
}

Test(order, processes_still_take_turns_with_no_topology)
{
	add("a", 0, SUBNET);
	add("b", 1, SUBNET);
	machine.fails_to_load = true;
	expect_order("5", "a b");
	machine.pid++;
	expect_order("1", "b a");
	cr_expect_eq(machine.loads, 1);
}

Test(order, processes_still_take_turns_with_no_known_binding)
{
	add("a", 0, SUBNET);
	add("b", 1, SUBNET);
	expect_order(NULL, "a b");
	machine.pid++;
	expect_order(NULL, "b a");
}

#define GBIT UINT64_C(1000000000)

static void add_link(const char *label, int node, const char *subnet,
		     bool ethernet, size_t gbit)
{
	struct rs_port *port = add(label, node, subnet);

	port->ethernet = ethernet;
	port->bits_per_second = gbit * GBIT;
}

Test(order, a_slow_ethernet_port_follows_a_fast_one_however_near)
{
	add_link("a", 0, SUBNET, true, 25);
	add_link("b", 1, SUBNET, true, 100);
	add_link("c6", 1, "2001:db8:a::/64", true, 100);
	add_link("b-link", 1, "fe80::/64", true, 100);
	for (reach = RS_REACH_NONE; reach <= RS_REACH_ROUTED; reach++)
		expect_order(SOCKET_0, "b c6 a b-link");
}

Test(order, a_degraded_infiniband_link_keeps_the_place_it_has_on_other_hosts)
{
	add_link("a", 0, "198.51.100.0/24", true, 25);
	add_link("b", 0, SUBNET, false, 10);
	add_link("c", 0, "203.0.113.0/24", false, 100);
	expect_order(SOCKET_0, "b c a");
}
