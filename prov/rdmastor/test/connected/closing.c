/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Shutting down, and closing in every order and state. */
#include "connected/net.h"

static void check_ended(struct end *end)
{
	struct fid_ep *ep = end->node.ep;

	cr_assert_eq(bed_result(net_recv(ep, 8)), FI_ECANCELED);
	NET_FAILS(fi_send(ep, "", 1, NULL, 0, NULL), FI_ENOTCONN);
	NET_FAILS(fi_inject(ep, "", 1, 0), FI_ENOTCONN);
	NET_FAILS(fi_write(ep, "", 1, NULL, 0, 0, 0, NULL), FI_ENOTCONN);
	BED_MUST(fi_shutdown(ep, 0));
}

static void shut_down(struct pair pair, bool by_client, bool by_server)
{
	struct bed_op *at_client = net_recv(pair.client->node.ep, 8);
	struct bed_op *at_server = net_recv(pair.server->node.ep, LARGE);

	if (by_client)
		BED_MUST(fi_shutdown(pair.client->node.ep, 0));
	if (by_server)
		BED_MUST(fi_shutdown(pair.server->node.ep, 0));
	pair_await_shutdown(pair);
	cr_assert_eq(bed_result(at_client), FI_ECANCELED);
	cr_assert_eq(bed_result(at_server), FI_ECANCELED);
	check_ended(pair.client);
	check_ended(pair.server);
}

BOTH_TEST(closing, a_shutdown_reaches_both_ends_once, 25)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);

	shut_down(pair_connect(client, server), true, false);
	shut_down(pair_connect(client, server), false, true);
	shut_down(pair_connect(client, server), true, true);
	net_poll_for(NET_QUIET_MSEC);
}

BOTH_TEST(closing, a_shutdown_at_once_follows_the_peers_fi_connected, 25)
{
	struct party *server = party_open_listening(NULL);
	struct pair pair = { .client = end_dial(party_open(NULL), server) };

	pair.server = end_answer(server);
	end_await_connection(pair.client);
	BED_MUST(fi_shutdown(pair.client->node.ep, 0));
	pair_await_shutdown(pair);
}

#define QUEUED 40

static void leave_with_messages_queued(struct pair pair, bool closes)
{
	struct bed_op *recvs[QUEUED], *last;

	for (size_t i = 0; i < QUEUED; i++)
		recvs[i] = net_recv(pair.server->node.ep, EAGER_LIMIT);
	for (size_t i = 0; i < QUEUED - 1; i++)
		BED_POST(fi_inject(pair.client->node.ep, bed_pattern(i, i), i,
				   0));
	last = net_send(pair.client, EAGER_LIMIT, 1);
	if (closes) {
		end_close(pair.client);
	} else {
		BED_MUST(fi_shutdown(pair.client->node.ep, 0));
		NET_FAILS(fi_inject(pair.client->node.ep, "", 1, 0),
			  FI_ENOTCONN);
		bed_wait(last);
	}
	for (size_t i = 0; i < QUEUED - 1; i++)
		bed_received(recvs[i], i, i);
	bed_received(recvs[QUEUED - 1], EAGER_LIMIT, 1);
	NET_UNTIL(pair.server->shut_down);
}

BOTH_TEST(closing, what_is_queued_is_delivered_first, 25)
{
	struct party *client, *server;

	bed_set_minimum_credits();
	client = party_open(NULL);
	server = party_open_listening(NULL);
	leave_with_messages_queued(pair_connect(client, server), false);
	leave_with_messages_queued(pair_connect(client, server), true);
}

MSG_TEST(closing, a_message_that_has_arrived_outlasts_its_connection, 25)
{
	struct pair pair = pair_open(NULL);

	bed_wait(net_send(pair.client, 40 * KIB, 1));
	bed_wait(bed_send(&pair.client->node, &pair.server->node, 8, 7, 2));
	end_close(pair.client);
	NET_UNTIL(pair.server->shut_down);
	bed_received(bed_recv(&pair.server->node, 8, 7), 8, 2);
	bed_received(net_recv(pair.server->node.ep, LARGE), 40 * KIB, 1);
	check_ended(pair.server);
}

BOTH_TEST(closing, a_send_that_nobody_takes_ends_with_the_linger_time, 10)
{
	struct bed_op *send;
	struct pair pair;

	bed_set("LINGER", "100");
	pair = pair_open(NULL);
	send = net_send(pair.client, LARGE, 1);
	BED_MUST(fi_shutdown(pair.client->node.ep, 0));
	net_poll();
	cr_assert(send->done, "its buffer was still in use");
	pair_await_shutdown(pair);
	cr_assert_neq(bed_result(send), 0);
	cr_assert_neq(bed_result(net_recv(pair.server->node.ep, LARGE)), 0);
}

BOTH_TEST(closing, nothing_closes_under_its_users, 3)
{
	struct pair pair = pair_open(NULL);
	struct party *server = pair.server->party;

	NET_FAILS(fi_close(&server->node.eq->fid), FI_EBUSY);
	NET_FAILS(fi_close(&server->node.cq->fid), FI_EBUSY);
	NET_FAILS(fi_close(&server->node.domain->fid), FI_EBUSY);
	NET_FAILS(fi_close(&server->node.fabric->fid), FI_EBUSY);
	pair_check(pair);

	/* The listener alone holds the queue, and that the fabric. */
	end_close(pair.server);
	BED_MUST(fi_close(&server->node.cq->fid));
	BED_MUST(fi_close(&server->node.domain->fid));
	server->node.cq = NULL;
	server->node.domain = NULL;
	NET_FAILS(fi_close(&server->node.eq->fid), FI_EBUSY);
	party_stop_listening(server);
	NET_FAILS(fi_close(&server->node.fabric->fid), FI_EBUSY);
}

static ssize_t peek(struct party *party)
{
	struct cm_event event;
	uint32_t type;

	return fi_eq_read(party->node.eq, &type, &event, sizeof(event),
			  FI_PEEK);
}

static void await_unread_event(struct party *party)
{
	NET_UNTIL(peek(party) != -FI_EAGAIN);
}

BOTH_TEST(closing, unread_events_go_with_their_object, 10)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct end *end = end_dial(client, server);

	client->holds_events = true;
	end_close(end_answer(server));
	await_unread_event(client);
	end_close(end);
	NET_FAILS(peek(client), FI_EAGAIN);

	server->holds_events = true;
	end = end_dial(client, server);
	await_unread_event(server);
	party_stop_listening(server);
	NET_FAILS(peek(server), FI_EAGAIN);

	/* The request that went unread was refused. */
	await_unread_event(client);
	NET_FAILS(peek(client), FI_EAVAIL);
	end_close(end);
	NET_FAILS(peek(client), FI_EAGAIN);
}

BOTH_TEST(closing, a_request_outlives_its_listener_but_not_its_fabric, 10)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct pair pair = { .client = end_dial(client, server) };
	struct end *ignored;

	NET_UNTIL(server->requests.count == 1);
	ignored = end_dial(client, server);
	NET_UNTIL(server->requests.count == 2);
	party_stop_listening(server);
	pair.server = end_answer(server);
	NET_UNTIL(pair.client->connected && pair.server->connected);
	pair_check(pair);
	party_close(server);
	cr_assert_eq(end_failure(ignored), FI_ECONNREFUSED);
}

BOTH_TEST(closing, an_endpoint_that_never_accepted_refuses_its_request, 10)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct end *end = end_dial(client, server), *answer;

	end_close(end_create(server, party_request(server)));
	cr_assert_eq(end_failure(end), FI_ECONNREFUSED);

	end = end_dial(client, server);
	answer = end_open(server, party_request(server));
	net_recv(answer->node.ep, 8);
	end_close(answer);
	cr_assert_eq(end_failure(end), FI_ECONNREFUSED);
}

static void poll_at_random(void)
{
	for (uint64_t polls = world_random(1U << world_random(6)); polls--;)
		net_poll();
}

static void abandon(struct end *end)
{
	if (world_random(2))
		end_close(end);
	else
		fi_shutdown(end->node.ep, 0);
}

static void await_last_event(const struct end *end)
{
	NET_UNTIL(!end->node.ep || end->err || end->shut_down);
}

static void interrupt_handshake(struct party *client, struct party *server)
{
	struct pair pair = { .client = end_dial(client, server) };

	net_recv(pair.client->node.ep, 8);
	NET_UNTIL(server->requests.count > server->requests_taken);
	if (!world_random(3)) {
		abandon(pair.client);
		poll_at_random();
		pair.server = end_answer(server);
	} else {
		pair.server = end_answer(server);
		poll_at_random();
		abandon(world_random(2) ? pair.client : pair.server);
	}
	await_last_event(pair.client);
	await_last_event(pair.server);
	end_close(pair.client);
	end_close(pair.server);
}

BOTH_TEST(closing, either_end_may_leave_at_any_point_of_the_handshake, 25)
{
	struct party *client = party_open(NULL);
	struct party *server = party_open_listening(NULL);
	struct pair bystanders = pair_connect(client, server);
	struct end *early;

	for (int round = 0; round < 10; round++)
		interrupt_handshake(client, server);
	pair_check(bystanders);

	early = end_dial(client, server);
	poll_at_random();
	end_close(early);
	pair_check(bystanders);
}
