/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Paths that change under the cache, with a notice or without. */
#include <netinet/in.h>

#include "paths/dial.h"

#define HOST 7
#define NEW_LID 1000
#define CROWD 6
#define SETTLE_MSEC 10

/* Returns a server whose path is in the cache. */
static struct bed_node *known_server(void)
{
	struct bed_node *server = server_open(HOST);

	DIAL_COSTS(server, 1);
	net_poll_for(SETTLE_MSEC);
	return server;
}

static void connect_to_moved_host(bool rejects_strays)
{
	struct bed_node *server = known_server();
	uint64_t start = world_msec();

	subnet->rejects_strays = rejects_strays;
	subnet->lids[HOST] = NEW_LID;
	DIAL_COSTS(server, 1);
	cr_assert_eq(subnet->strays, 1);
	cr_assert_eq(be16toh(subnet->used.dlid), NEW_LID);
	cr_assert_lt(world_msec() - start, rejects_strays ? 100 : 2200);
	DIAL_COSTS(server, 0);
}

DIAL_TEST(stale, a_lost_request_costs_one_query, ANY_KIND | INFINIBAND)
{
	connect_to_moved_host(false);
}

DIAL_TEST(stale, a_rejected_request_costs_one_query, ANY_KIND | INFINIBAND)
{
	connect_to_moved_host(true);
}

DIAL_TEST(stale, many_victims_share_the_new_query, ANY_KIND | INFINIBAND)
{
	struct bed_node *server = known_server();
	struct dial *dials[CROWD];

	subnet->lids[HOST] = NEW_LID;
	for (size_t i = 0; i < CROWD; i++)
		dials[i] = dial_begin(client_open(NULL), server);
	for (size_t i = 0; i < CROWD; i++)
		BED_MUST(-dial_finish(dials[i]));
	cr_assert_eq(subnet->strays, CROWD);
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(stale, a_host_that_has_left_is_reported, CONNECTED | INFINIBAND)
{
	struct bed_node *server = known_server();

	subnet->lids[HOST] = 0;
	cr_assert_eq(dial_result(server), FI_EHOSTUNREACH);
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(stale, a_slow_server_gets_one_request, CONNECTED | INFINIBAND)
{
	struct dial *dial = dial_begin(client_open(NULL), known_server());

	net_poll_for(7000);
	BED_MUST(-dial_finish(dial));
	cr_assert_eq(sim_counts().connects, 2);
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(stale, a_reply_overtakes_the_second_query, CONNECTED | INFINIBAND)
{
	struct dial *dial = dial_begin(client_open(NULL), known_server());

	subnet->drops = 1;
	net_poll_for(2100);
	cr_assert_eq(subnet->queries, 2);
	BED_MUST(-dial_finish(dial));
	net_poll_for(4000);
	cr_assert_eq(subnet->queries, 2);
	pair_check((struct pair){ dial->end, dial->answer });
}

DIAL_TEST(stale, a_servers_refusal_is_final, CONNECTED | INFINIBAND)
{
	struct party *server = (struct party *)known_server();
	struct dial *dial = dial_begin(client_open(NULL), &server->node);

	BED_MUST(fi_reject(server->pep, party_request(server)->info->handle,
			   NULL, 0));
	cr_assert_eq(end_failure(dial->end), FI_ECONNREFUSED);
	cr_assert_eq(sim_counts().connects, 2);
	DIAL_COSTS(&server->node, 0);
}

DIAL_TEST(stale, a_closed_port_is_tried_once_more, CONNECTED | INFINIBAND)
{
	struct bed_node *server = known_server();

	party_stop_listening((struct party *)server);
	cr_assert_eq(dial_result(server), FI_ECONNREFUSED);
	cr_assert_eq(sim_counts().connects, 3);
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(stale, a_named_endpoint_takes_no_risk, CONNECTED | INFINIBAND)
{
	struct bed_node *server = known_server(), *client = client_open(NULL);
	struct end *end = end_create((struct party *)client, NULL);
	struct sockaddr_in name = *(struct sockaddr_in *)client->info->src_addr;

	name.sin_port = htons(4000);
	BED_MUST(fi_setname(&end->node.ep->fid, &name, sizeof(name)));
	subnet->lids[HOST] = NEW_LID;
	BED_MUST(-dial_finish(dial_with(end_enable(end), server)));
	cr_assert_eq(subnet->strays, 0);
}

DIAL_TEST(stale, a_peer_in_doubt_is_not_given_up_for_a_stray, RDM | INFINIBAND)
{
	struct bed_node *server = known_server(), *client = client_open(NULL);

	BED_MUST(-dial_finish(dial_begin(client, server)));
	subnet->rejects_strays = true;
	subnet->lids[HOST] = NEW_LID;
	/* The server may dial first, so its query has to be slow. */
	subnet->drops = 1;
	sim_break(client->verbs);
	net_poll_for(SETTLE_MSEC);
	BED_MUST(-dial_finish(dial_begin(client, server)));
	cr_assert_eq(subnet->strays, 1);
}

DIAL_TEST(stale, a_connection_that_times_out_drops_its_record, MSG | INFINIBAND)
{
	struct bed_node *server = known_server();
	size_t queries, connects;
	struct dial *dial;

	bed_set("PEER_TIMEOUT", "1000");
	dial = dial_begin(client_open(NULL), server);
	BED_MUST(-dial_finish(dial));
	queries = subnet->queries;
	connects = sim_counts().connects;
	sim_stall(server->verbs);
	NET_UNTIL(sim_counts().connects > connects);
	sim_resume(server->verbs);
	cr_assert_gt(subnet->queries, queries);
	cr_assert(!dial->end->shut_down);
}

DIAL_TEST(stale, a_private_record_is_doubted_too, CONNECTED | INFINIBAND)
{
	struct bed_node *client = client_open(NULL),
			*server = server_open(HOST);

	sim_fail_call("umad_get_port", 1);
	BED_MUST(-dial_finish(dial_begin(client, server)));
	cr_assert_eq(folder_empty(), 0);
	net_poll_for(SETTLE_MSEC);
	subnet->lids[HOST] = NEW_LID;
	BED_MUST(-dial_finish(dial_begin(client, server)));
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(stale, a_silent_change_shows_within_the_lifetime,
	  ANY_KIND | INFINIBAND)
{
	struct bed_node *server;

	bed_set("PATH_LIFETIME", "400");
	server = known_server();
	subnet->mtu = IBV_MTU_512;
	net_poll_for(400 - SETTLE_MSEC);
	DIAL_COSTS(server, 1);
	cr_assert_eq(subnet->used.mtu, IBV_MTU_512);
}

DIAL_TEST(stale, a_lifetime_of_zero_keeps_nothing, ANY_KIND | INFINIBAND)
{
	struct bed_node *server;

	bed_set("PATH_LIFETIME", "0");
	server = known_server();
	DIAL_COSTS(server, 1);
}

DIAL_TEST(events, each_kind_drops_the_records, RDM | INFINIBAND)
{
	static const enum ibv_event_type types[] = {
		IBV_EVENT_PORT_ERR,	     IBV_EVENT_PORT_ACTIVE,
		IBV_EVENT_LID_CHANGE,	     IBV_EVENT_PKEY_CHANGE,
		IBV_EVENT_GID_CHANGE,	     IBV_EVENT_SM_CHANGE,
		IBV_EVENT_CLIENT_REREGISTER,
	};
	struct bed_node *server = known_server();

	for (size_t i = 0; i < BED_COUNT(types); i++) {
		subnet->lids[HOST]++;
		sim_raise_port_event(types[i]);
		net_poll_for(SETTLE_MSEC);
		DIAL_COSTS(server, 1);
	}
	cr_assert_eq(subnet->strays, 0);
}

DIAL_TEST(events, a_burst_costs_one_query, ANY_KIND | INFINIBAND)
{
	struct bed_node *server = known_server();
	struct dial *dials[CROWD];

	for (size_t i = 0; i < CROWD; i++) {
		sim_raise_port_event(IBV_EVENT_CLIENT_REREGISTER);
		net_poll_for(SETTLE_MSEC / 2);
		dials[i] = dial_begin(client_open(NULL), server);
		net_poll_for(SETTLE_MSEC / 2);
	}
	for (size_t i = 0; i < CROWD; i++)
		BED_MUST(-dial_finish(dials[i]));
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(events, queries_follow_a_new_manager, CONNECTED | UMAD)
{
	struct bed_node *client = client_open(NULL),
			*server = server_open(HOST);

	BED_MUST(-dial_finish(dial_begin(client, server)));
	subnet->sm_lid = NEW_LID;
	sim_raise_port_event(IBV_EVENT_SM_CHANGE);
	net_poll_for(SETTLE_MSEC);
	BED_MUST(-dial_finish(dial_begin(client, server)));
	cr_assert_eq(subnet->queries, 2);
}

DIAL_TEST(events, a_change_that_nobody_heard_is_noticed, RDM | INFINIBAND)
{
	struct bed_node *server = known_server();

	subnet->lids[1] = NEW_LID;
	DIAL_COSTS(server, 1);
	subnet->sm_lid = NEW_LID;
	DIAL_COSTS(server, 1);
	subnet->pkey = 0x8002;
	DIAL_COSTS(server, 1);
	cr_assert_eq(subnet->strays, 0);
}

DIAL_TEST(events, sharing_survives_a_port_that_was_down, RDM | UMAD)
{
	struct bed_node *client = client_open(NULL),
			*server = server_open(HOST);

	sim_set_port(false);
	net_poll_for(SETTLE_MSEC);
	sim_set_port(true);
	net_poll_for(SETTLE_MSEC);
	BED_MUST(-dial_finish(dial_begin(client, server)));
	cr_assert_eq(subnet->cm_queries, 0);
	DIAL_COSTS(server, 0);
}
