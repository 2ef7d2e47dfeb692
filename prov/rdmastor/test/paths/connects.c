/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What connecting costs in queries, and which record it goes by. */
#include <arpa/inet.h>

#include "base/os.h"
#include "paths/dial.h"

#define HOST 7
#define CROWD 8
#define MANY 40
/* Its type of service is 160. */
#define DSCP 40

DIAL_TEST(connects, a_cached_record_reaches_rdma_cm, ANY_KIND | INFINIBAND)
{
	struct bed_node *server = server_open(HOST);
	size_t replays;

	subnet->lids[HOST] = 1234;
	subnet->mtu = IBV_MTU_1024;
	DIAL_COSTS(server, 1);
	cr_assert_eq(subnet->cm_queries, subnet->forbids_umad);

	replays = subnet->replays;
	subnet->mtu = IBV_MTU_2048;
	DIAL_COSTS(server, 0);
	cr_assert_eq(subnet->replays, replays + 1);
	cr_assert_eq(be16toh(subnet->used.dlid), 1234);
	cr_assert_eq(subnet->used.mtu, IBV_MTU_1024);
	cr_assert_eq(subnet->used.rate, IBV_RATE_100_GBPS);
	cr_assert_eq(subnet->used.packet_life_time, 18);
	cr_assert(subnet->used.reversible);
	cr_assert_eq(subnet->strays, 0);
}

DIAL_TEST(connects, a_virtual_function_reaches_the_administrator,
	  ANY_KIND | UMAD)
{
	subnet->requires_grh = true;
	DIAL_COSTS(server_open(HOST), 1);
}

DIAL_TEST(connects, queries_go_in_the_default_partition, ANY_KIND | UMAD)
{
	subnet->is_partitioned = true;
	DIAL_COSTS(server_open(HOST), 1);
}

static void connect_at_once(struct bed_node *client)
{
	struct bed_node *server = server_open(HOST);
	struct dial *dials[CROWD];

	subnet->delay = 20 * RS_MSEC;
	for (size_t i = 0; i < CROWD; i++)
		dials[i] = dial_begin(client ? client : client_open(NULL),
				      server);
	for (size_t i = 0; i < CROWD; i++)
		BED_MUST(-dial_finish(dials[i]));
	cr_assert_eq(subnet->queries, 1);
}

DIAL_TEST(connects, processes_merge_their_queries, ANY_KIND | INFINIBAND)
{
	connect_at_once(NULL);
}

DIAL_TEST(connects, endpoints_merge_their_queries,
	  CONNECTED | INFINIBAND | ROCE)
{
	connect_at_once(client_open(NULL));
}

DIAL_TEST(connects, peers_on_one_host_share_a_record, RDM | INFINIBAND | ROCE)
{
	struct bed_node *client = client_open(NULL);

	for (size_t i = 0; i < CROWD; i++)
		BED_MUST(-dial_finish(dial_begin(client, server_open(HOST))));
	cr_assert_eq(subnet->queries, 1);
}

DIAL_TEST(connects, roce_keeps_a_route_briefly_and_privately, CONNECTED | ROCE)
{
	struct bed_node *client = client_open(NULL), *server = server_open(1);

	BED_MUST(-dial_finish(dial_begin(client, server)));
	DIAL_COSTS(server, 1);
	net_poll_for(1000);
	BED_MUST(-dial_finish(dial_begin(client, server)));
	cr_assert_eq(subnet->queries, 3);
	cr_assert_eq(folder_empty(), 0);
}

static void connect_in_class(struct bed_node *server, uint32_t of_endpoint,
			     uint32_t of_domain)
{
	struct fi_info *hints = dial_hints();

	hints->tx_attr->tclass = of_endpoint;
	hints->domain_attr->tclass = of_domain;
	BED_MUST(-dial_finish(dial_begin(client_open(hints), server)));
}

DIAL_TEST(connects, each_traffic_class_has_its_record, ANY_KIND | INFINIBAND)
{
	struct bed_node *server = server_open(HOST);

	DIAL_COSTS(server, 1);
	connect_in_class(server, fi_tc_dscp_set(DSCP), fi_tc_dscp_set(1));
	cr_assert_eq(subnet->queries, 2);
	connect_in_class(server, FI_TC_UNSPEC, fi_tc_dscp_set(DSCP));
	cr_assert_eq(subnet->used_tos, DSCP << 2);
	cr_assert_eq(subnet->used.sl, sim_service_level(DSCP << 2));
	connect_in_class(server, FI_TC_BULK_DATA, FI_TC_UNSPEC);
	cr_assert_eq(subnet->used.sl, 0);
	cr_assert_eq(subnet->queries, 2);
	cr_assert_eq(subnet->strays, 0);
}

DIAL_TEST(connects, the_setting_gives_a_class_that_hints_override,
	  ANY_KIND | INFINIBAND)
{
	struct bed_node *server = server_open(HOST);

	bed_set("TOS", "106");
	connect_in_class(server, FI_TC_BULK_DATA, FI_TC_UNSPEC);
	cr_assert_eq(subnet->used_tos, 106);
	connect_in_class(server, fi_tc_dscp_set(DSCP), FI_TC_UNSPEC);
	cr_assert_eq(subnet->used_tos, DSCP << 2);
}

DIAL_TEST(connects, each_server_port_has_its_record, CONNECTED | INFINIBAND)
{
	for (int i = 0; i < 2; i++) {
		struct bed_node *server = server_open(HOST);

		DIAL_COSTS(server, 1);
		cr_assert_eq(
			(uint16_t)be64toh(subnet->asked.service_id),
			ntohs(((struct sockaddr_in *)&server->name)->sin_port));
	}
}

static void connect_to_hosts(unsigned int count)
{
	struct bed_node *client = client_open(NULL), *servers[MANY];
	struct dial *dials[MANY];

	for (unsigned int i = 0; i < count; i++)
		servers[i] = server_open(2 + i);
	subnet->delay = 20 * RS_MSEC;
	for (unsigned int i = 0; i < count; i++)
		dials[i] = dial_begin(client, servers[i]);
	for (unsigned int i = 0; i < count; i++)
		BED_MUST(-dial_finish(dials[i]));
}

DIAL_TEST(connects, two_neighbours_cause_no_table, RDM | UMAD)
{
	struct bed_node *client = client_open(NULL);
	struct sockaddr_in name = *(struct sockaddr_in *)&client->name;

	for (int host = 10; host < SIM_HOSTS; host++) {
		name.sin_addr.s_addr = htonl(ntohl(inet_addr(SIM_ADDR)) + host);
		cr_assert_eq(fi_av_insert(client->av, &name, 1,
					  &(fi_addr_t){ 0 }, 0, NULL),
			     1);
	}
	for (unsigned int host = 2; host <= 3; host++)
		BED_MUST(-dial_finish(dial_begin(client, server_open(host))));
	cr_assert_eq(subnet->tables, 0);
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(connects, many_hosts_cause_one_table, RDM | UMAD)
{
	connect_to_hosts(MANY);
	cr_assert_eq(subnet->tables, 1);
	cr_assert_lt(subnet->queries, 8);
	DIAL_COSTS(server_open(SIM_HOSTS), 0);
}

DIAL_TEST(connects, without_umad_each_host_costs_one_query, RDM | NO_UMAD)
{
	connect_to_hosts(MANY);
	cr_assert_eq(subnet->cm_queries, MANY);
}

DIAL_TEST(connects, dropped_queries_are_repeated, ANY_KIND | INFINIBAND)
{
	subnet->drops = 2;
	DIAL_COSTS(server_open(HOST), 3);
}

DIAL_TEST(connects, a_silent_administrator_holds_up_no_traffic,
	  ANY_KIND | INFINIBAND)
{
	struct bed_node *client, *known = server_open(HOST);
	struct dial *stuck;
	uint64_t start;

	bed_set("CONNECT_TIMEOUT", "3000");
	DIAL_COSTS(known, 1);
	client = client_open(NULL);
	subnet->drops = 100;
	stuck = dial_begin(client, server_open(HOST + 1));
	net_poll_for(10);
	start = world_msec();
	BED_MUST(-dial_finish(dial_begin(client, known)));
	cr_assert_lt(world_msec() - start, 100);
	cr_assert_neq(dial_finish(stuck), 0);
}

DIAL_TEST(connects, closing_passes_the_query_on, CONNECTED | INFINIBAND)
{
	struct bed_node *client = client_open(NULL),
			*server = server_open(HOST);
	struct dial *first, *second;

	subnet->delay = 50 * RS_MSEC;
	first = dial_begin(client, server);
	net_poll_for(10);
	second = dial_begin(client, server);
	net_poll_for(10);
	end_close(first->end);
	BED_MUST(-dial_finish(second));
}

DIAL_TEST(connects, an_absent_host_is_remembered_briefly,
	  CONNECTED | INFINIBAND)
{
	struct bed_node *server = server_open(HOST);

	subnet->lids[HOST] = 0;
	for (int i = 0; i < CROWD; i++)
		cr_assert_eq(dial_result(server), FI_EHOSTUNREACH);
	cr_assert_eq(subnet->queries, 1);
	subnet->lids[HOST] = HOST;
	net_poll_for(2000);
	DIAL_COSTS(server, 1);
}

DIAL_TEST(connects, a_send_waits_for_a_host_to_come_up, RDM | INFINIBAND)
{
	struct dial *dial;

	subnet->lids[HOST] = 0;
	dial = dial_begin(client_open(NULL), server_open(HOST));
	net_poll_for(1000);
	subnet->lids[HOST] = HOST;
	BED_MUST(-dial_finish(dial));
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(connects, a_folder_that_is_missing_only_ends_the_sharing,
	  ANY_KIND | INFINIBAND)
{
	struct bed_node *server = server_open(HOST);

	bed_set("PATH_DIR", "/nonexistent");
	DIAL_COSTS(server, 1);
	DIAL_COSTS(server, 1);
}
