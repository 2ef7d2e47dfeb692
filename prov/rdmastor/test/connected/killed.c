/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Peers that die. */
#include "connected/doom.h"

static void send_a_large_message(struct end *self)
{
	net_send(self, LARGE, 1);
}

BOTH_TEST(killed, all_that_waits_for_the_peer_ends_and_others_go_on, 25)
{
	struct party *server = party_open_listening(NULL);
	struct end *end = doom_connect(server, send_a_large_message);
	struct pair bystanders = pair_connect(party_open(NULL), server);
	struct bed_op *waiting = net_recv(bystanders.server->node.ep, 8);
	struct bed_op *sends[20];

	for (size_t i = 0; i < BED_COUNT(sends); i++)
		sends[i] = net_send(end, LARGE, i);
	doom_kill();
	NET_UNTIL(end->shut_down);
	for (size_t i = 0; i < BED_COUNT(sends); i++)
		cr_assert_neq(bed_result(sends[i]), 0);
	cr_assert_neq(bed_result(net_recv(end->node.ep, LARGE)), 0);
	NET_FAILS(fi_inject(end->node.ep, "", 1, 0), FI_ENOTCONN);

	end_close(end);
	net_send(bystanders.client, 8, 2);
	bed_received(waiting, 8, 2);
}

static void idle(struct end *self)
{
}

BOTH_TEST(killed, an_idle_connection_ends_and_its_receives_with_it, 10)
{
	struct end *end = doom_connect(party_open_listening(NULL), idle);
	struct bed_op *recv = net_recv(end->node.ep, 8);

	doom_kill();
	NET_UNTIL(end->shut_down);
	cr_assert_eq(bed_result(recv), FI_ECANCELED);
}

BOTH_TEST(killed, accepting_a_dead_clients_request_is_an_error_event, 10)
{
	struct party *server = party_open_listening(NULL);

	doom_dial(server);
	NET_UNTIL(server->requests.count);
	doom_kill();
	cr_assert_neq(end_failure(end_answer(server)), 0);
	pair_check(pair_connect(party_open(NULL), server));
}
