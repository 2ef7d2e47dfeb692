/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Faults of the network and the device, which only the simulation has. */
#include "base/os.h"
#include "connected/net.h"
#include "sim/sim.h"

/* Where docs/wire.md puts it in every version. */
#define VERSION_OFFSET 4

static void raise_version(void *arg, enum sim_cm_data kind, void *data,
			  size_t len)
{
	/* A peer that refuses the version says which it has. */
	if (kind >= *(enum sim_cm_data *)arg)
		((uint8_t *)data)[VERSION_OFFSET] = 99;
}

MSG_TEST(faults, another_wire_version_is_named_and_refused, 10)
{
	static enum sim_cm_data first_to_change;
	struct party *server = party_open_listening(NULL);
	struct party *client = party_open(NULL);
	struct end *end, *answer;

	sim_tap_cm(raise_version, &first_to_change);
	first_to_change = SIM_CM_CONNECT;
	bed_capture_stderr();
	cr_assert_eq(end_failure(end_dial(client, server)), EPROTONOSUPPORT);
	cr_assert(strstr(bed_captured_stderr(), "version 99"));
	cr_assert_eq(server->requests.count, 0);

	first_to_change = SIM_CM_ACCEPT;
	bed_capture_stderr();
	end = end_dial(client, server);
	answer = end_answer(server);
	cr_assert_eq(end_failure(end), EPROTONOSUPPORT);
	cr_assert_neq(end_failure(answer), 0);
	cr_assert(strstr(bed_captured_stderr(), "version 99"));
}

/* A listener on every address hears every device of the host. */
BOTH_TEST(faults, a_request_through_an_iwarp_device_is_refused, 2)
{
	struct sim_device *device = sim_use_device(SIM_IRDMA);
	struct party *server = party_open_listening(NULL);
	struct party *client = party_open(NULL);

	device->is_iwarp = true;
	bed_capture_stderr();
	cr_assert_eq(end_failure(end_dial(client, server)), ECONNREFUSED);
	cr_assert(strstr(bed_captured_stderr(), "irdma0 is an iWARP device"));
	cr_assert_eq(server->requests.count, 0);
}

static void check_all_ends(struct pair pair, void (*fault)(struct pair pair))
{
	struct bed_op *ops[] = {
		net_recv(pair.client->node.ep, 8),
		net_send(pair.client, LARGE, 1),
	};

	fault(pair);
	NET_UNTIL(pair.client->shut_down);
	for (size_t i = 0; i < BED_COUNT(ops); i++)
		cr_assert_neq(bed_result(ops[i]), 0);
}

static void break_client(struct pair pair)
{
	sim_break(pair.client->party->node.verbs);
}

static void break_server(struct pair pair)
{
	sim_break(pair.server->party->node.verbs);
}

BOTH_TEST(faults, a_broken_queue_pair_ends_a_raw_connection_alone, 25)
{
	struct party *server = party_open_listening(NULL);
	struct party *client = party_open(NULL);

	for (int round = 0; round < 4; round++) {
		void (*fault)(struct pair) = round % 2 ? break_client :
							 break_server;
		struct pair pair = pair_connect(client, server);

		pair_check(pair);
		if (net_raw) {
			check_all_ends(pair, fault);
			pair_await_shutdown(pair);
			continue;
		}
		fault(pair);
		pair_check(pair);
		cr_assert(!pair.client->shut_down && !pair.server->shut_down);
	}
}

static void cut_link(struct pair pair)
{
	sim_set_port(false);
}

static void fail_device(struct pair pair)
{
	sim_fail_device();
}

BOTH_TEST(faults, a_link_that_stays_down_ends_the_connection, 10)
{
	bed_set("PEER_TIMEOUT", "2s");
	check_all_ends(pair_open(NULL), cut_link);
}

BOTH_TEST(faults, a_dead_device_ends_the_connection, 10)
{
	check_all_ends(pair_open(NULL), fail_device);
}

MSG_TEST(faults, an_idle_connection_finds_a_silent_peer, 10)
{
	struct pair pair;

	bed_set("PEER_TIMEOUT", "2s");
	pair = pair_open(NULL);
	net_poll_for(5000);
	pair_check(pair);
	sim_set_port(false);
	pair_await_shutdown(pair);
}

BOTH_TEST(faults, a_stalled_peer_holds_up_no_other_endpoint, 10)
{
	struct party *server;
	struct pair stalled, lively;

	bed_set_minimum_credits();
	bed_set("LINGER", "100");
	server = party_open_listening(NULL);
	stalled = pair_connect(party_open(NULL), server);
	lively = pair_connect(party_open(NULL), server);
	sim_stall(stalled.client->party->node.verbs);
	for (uint64_t i = 0; i < 20; i++)
		net_send(stalled.server, 8 * KIB, i);
	net_transfer(lively.server, lively.client, LARGE);
	end_close(stalled.server);
	pair_check(lively);
}

BOTH_TEST(faults, connections_that_come_and_go_leave_nothing_behind, 3)
{
	struct party *server = party_open_listening(NULL);
	struct party *client = party_open(NULL);
	struct sim_counts early = { 0 }, late;

	pair_connect(client, server);
	for (int round = 0; round < 100; round++) {
		struct pair pair = pair_connect(client, server);

		pair_check(pair);
		end_close(pair.client);
		end_close(pair.server);
		if (round == 20)
			early = sim_counts();
	}
	late = sim_counts();
	cr_assert(late.qps == early.qps && late.cm_ids == early.cm_ids);
	cr_assert_leq(late.pinned_bytes, early.pinned_bytes + MIB);
}

MSG_TEST(faults, a_server_takes_more_clients_than_one_receive_queue_holds, 1)
{
	struct party *server, *client;
	struct pair pair;

	sim_use_device(SIM_MLX5);
	server = party_open_listening(NULL);
	client = party_open(NULL);
	for (int i = 0; i <= 4096; i++)
		pair = pair_connect(client, server);
	net_transfer(pair.client, pair.server, 8);
}

/* As those do that only read and write, or only see whether a server is up. */
MSG_TEST(faults, connections_that_carry_no_message_use_up_no_buffers, 3)
{
	struct party *server, *client;

	bed_set("MAX_PEERS", "4");
	bed_set("RX_RESERVE", "0");
	server = party_open_listening(NULL);
	client = party_open(NULL);
	pair_connect(client, server);
	for (int round = 0; round < 100; round++) {
		struct pair pair = pair_connect(client, server);

		end_close(round % 2 ? pair.client : pair.server);
		end_close(round % 2 ? pair.server : pair.client);
	}
}

static void connect_with_deep_queues(size_t count)
{
	struct fi_info *hints = net_hints(true);
	struct party *server = party_open_listening(NULL);
	struct party *client;

	hints->tx_attr->size = 8192;
	client = party_open(hints);
	while (count--)
		pair_connect(client, server);
	party_close(client);
	party_close(server);
}

RAW_TEST(faults, deep_queues_do_not_overfill_a_cq_that_cannot_grow, 1)
{
	sim_use_device(SIM_BNXT_RE);
	connect_with_deep_queues(600);
	bed_set("PEER_CREDITS", "8");
	connect_with_deep_queues(600);
	unsetenv("FI_RDMASTOR_PEER_CREDITS");
	bed_set("MAX_PEERS", "8");
	bed_set("RX_RESERVE", "0");
	connect_with_deep_queues(8);
}

RAW_TEST(faults, a_key_that_was_revoked_unbound_is_not_given_again, 3)
{
	const struct fi_rdmastor_ep_ops *ops;
	struct fi_rdmastor_window *window;
	struct bed_node *owner;
	struct fid_ep *ep;
	struct pair pair;
	uint64_t keys[2];

	if (!world_has_type_2_windows())
		world_use_soft_roce();
	bed_set_minimum_credits();
	bed_set("WINDOWS", "1");
	pair = pair_open(NULL);
	owner = &pair.client->party->node;
	ep = pair.client->node.ep;
	BED_MUST(fi_open_ops(&ep->fid, FI_RDMASTOR_EP_OPS, 0, (void **)&ops,
			     NULL));
	/* This holds the one credit, so no bind can be posted. */
	net_send(pair.client, 8, 1);
	for (size_t i = 0; i < BED_COUNT(keys); i++) {
		BED_MUST(ops->grant(ep, bed_zeros(8), 8, FI_REMOTE_READ,
				    &window));
		keys[i] = window->chunk.key;
		BED_MUST(bed_pools(owner)->revoke(window));
	}
	cr_assert_neq(keys[0], keys[1]);
	bed_received(net_recv(pair.server->node.ep, 8), 8, 1);
}

/* The sends shift the binds against the end of the SQ. */
RAW_TEST(faults, no_grant_is_corrupted_at_the_end_of_the_send_queue, 1)
{
	const struct fi_rdmastor_ep_ops *ops;
	struct fi_rdmastor_window *window;
	char *buf = bed_zeros(8);
	struct fid_ep *ep;
	struct pair pair;

	sim_use_device(SIM_MLX5);
	pair = pair_open(NULL);
	ep = pair.client->node.ep;
	BED_MUST(fi_open_ops(&ep->fid, FI_RDMASTOR_EP_OPS, 0, (void **)&ops,
			     NULL));
	for (size_t i = 0; i < 1000; i++) {
		BED_MUST(ops->grant(ep, buf, 8, FI_REMOTE_READ, &window));
		net_transfer(pair.client, pair.server, 1 + sim_random(300));
		BED_MUST(bed_pools(&pair.client->party->node)->revoke(window));
	}
	cr_assert_eq(sim_counts().data_qp_binds, 1000);
}

/* The host's second address stands for another host. */
BOTH_TEST(faults, a_loopback_listener_keeps_other_hosts_out, 3)
{
	struct party *remote = party_open_at(SIM_ADDR_LINK_LOCAL, NULL);
	struct party *private = party_open_at("::1", NULL);
	struct party *public = party_open_at(SIM_ADDR6, NULL);

	party_listen(private);
	party_listen(public);
	pair_check(pair_connect(public, private));
	pair_check(pair_connect(remote, public));
	cr_assert_eq(end_failure(end_dial(remote, private)), FI_ECONNREFUSED);
}

BOTH_TEST(faults, a_send_succeeds_though_its_ack_is_lost_as_the_peer_closes, 12)
{
	struct bed_op *recv, *send;
	struct pair pair;

	/* RoCE's on Linux 6.12 and on 6.1: 0.5 s and 2.1 s. */
	sim_set_ack_timeout(sim_random(2) ? 17 : 19);
	pair = pair_open(NULL);
	recv = net_recv(pair.server->node.ep, 8);
	net_poll_for(NET_QUIET_MSEC);
	sim_lose_acks(pair.client->party->node.verbs,
		      1 + (unsigned int)sim_random(3));
	send = net_send(pair.client, 8, 1);
	bed_received(recv, 8, 1);
	end_close(pair.server);
	bed_wait(send);
}

#define INJECTS 100

static struct bed_op **inject_many(struct pair pair)
{
	struct bed_op **recvs = bed_zeros(INJECTS * sizeof(struct bed_op *));

	for (uint64_t i = 0; i < INJECTS; i++) {
		recvs[i] = net_recv(pair.server->node.ep, INJECT_SIZE);
		BED_MUST(fi_inject(pair.client->node.ep,
				   bed_pattern(INJECT_SIZE, i), INJECT_SIZE,
				   0));
	}
	return recvs;
}

BOTH_TEST(faults, a_close_waits_for_as_long_as_messages_leave, 4)
{
	struct bed_op **recvs;
	struct pair pair;

	bed_set("LINGER", "1s");
	pair = pair_open(NULL);
	sim_set_link_rate(INJECTS * INJECT_SIZE / 5);
	recvs = inject_many(pair);
	end_close(pair.client);
	for (uint64_t i = 0; i < INJECTS; i++)
		bed_received(recvs[i], INJECT_SIZE, i);
}

BOTH_TEST(faults, a_close_that_gives_up_on_injects_fails, 4)
{
	struct pair pair;

	bed_set("LINGER", "1s");
	pair = pair_open(NULL);
	sim_stall(pair.server->party->node.verbs);
	inject_many(pair);
	if (sim_seed() % 2)
		BED_MUST(fi_shutdown(pair.client->node.ep, 0));
	NET_FAILS(fi_close(&pair.client->node.ep->fid), FI_ETIMEDOUT);
	pair.client->node.ep = NULL;
}

static struct fi_rdmastor_mapping *map_for_peer(struct end *end, void *buf)
{
	const struct fi_rdmastor_map_attr attr = {
		.size = sizeof(attr),
		.pieces = &(struct iovec){ buf, 8 },
		.piece_count = 1,
		.access = FI_REMOTE_WRITE,
		.way = FI_RDMASTOR_WAY_MERGE,
	};
	const struct fi_rdmastor_ep_ops *ops;
	struct fi_rdmastor_mapping *mapping;

	BED_MUST(fi_open_ops(&end->node.ep->fid, FI_RDMASTOR_EP_OPS, 0,
			     (void **)&ops, NULL));
	BED_MUST(ops->map(end->node.ep, &attr, &mapping));
	return mapping;
}

/* Virtual time passes only while a call waits. */
RAW_TEST(faults, connecting_and_aborting_wait_for_no_peer, 12)
{
	struct fi_rdmastor_mapping *mappings[2];
	struct end *dialling;
	struct party *client;
	struct pair pair;
	uint64_t start;
	char *buf;

	sim_use_device(SIM_MLX5);
	pair = pair_open(NULL);
	client = pair.client->party;
	buf = bed_zeros(8);
	net_allow(pair.client, INJECTS / 2);
	sim_cut(client->node.verbs, SIM_BOTH_WAYS);
	mappings[0] = map_for_peer(pair.client, buf);
	inject_many(pair);
	mappings[1] = map_for_peer(pair.client, buf);

	bed_capture_stderr();
	start = rs_now();
	dialling = end_dial(client, pair.server->party);
	BED_MUST(fi_shutdown(dialling->node.ep, FI_RDMASTOR_ABORT));
	BED_MUST(fi_shutdown(pair.client->node.ep, FI_RDMASTOR_ABORT));
	cr_assert_not(sim_memory_is_exposed(buf));
	BED_MUST(bed_pools(&client->node)->release(mappings[0]));
	BED_MUST(fi_close(&dialling->node.ep->fid));
	BED_MUST(fi_close(&pair.client->node.ep->fid));
	BED_MUST(bed_pools(&client->node)->release(mappings[1]));
	cr_assert_eq(rs_now(), start);
	cr_assert_str_empty(bed_captured_stderr());
	dialling->node.ep = pair.client->node.ep = NULL;
}

RAW_TEST(faults, a_key_costs_no_doorbell_and_its_release_awaits_no_ack, 12)
{
	struct fi_rdmastor_mapping *mapping;
	struct bed_op *request, *reply;
	struct fi_msg msg = { 0 };
	size_t doorbells;
	struct pair pair;
	uint64_t start;
	char *buf;

	sim_use_device(SIM_MLX5);
	pair = pair_open(NULL);
	buf = bed_zeros(8);
	request = net_recv(pair.server->node.ep, 8);
	reply = net_recv(pair.client->node.ep, 8);
	sim_lose_acks(pair.client->party->node.verbs, sim_seed() % 2);
	doorbells = sim_counts().doorbells;
	mapping = map_for_peer(pair.client, buf);
	BED_MUST(fi_inject(pair.client->node.ep, "", 1, 0));
	cr_assert_eq(sim_counts().doorbells, doorbells + 1);
	bed_wait(request);
	cr_assert(sim_memory_is_exposed(buf));

	msg.context = bed_op();
	msg.data = mapping->chunks[0].key;
	BED_POST(
		fi_sendmsg(pair.server->node.ep, &msg, FI_RDMASTOR_INVALIDATE));
	bed_wait(reply);
	start = rs_now();
	BED_MUST(bed_pools(&pair.client->party->node)->release(mapping));
	cr_assert_eq(rs_now(), start);
	cr_assert_eq(
		bed_counters(&pair.client->party->node).remote_invalidations,
		1);
	cr_assert_not(sim_memory_is_exposed(buf));
	pair_check(pair);
}

RAW_TEST(faults, a_send_that_awaits_credits_does_not_keep_a_thread_waking, 3)
{
	struct pair pair = pair_open(NULL);
	struct bed_op *recv = net_recv(pair.server->node.ep, 8);
	size_t runs;

	net_allow(pair.client, 0);
	net_send(pair.client, 8, 1);
	net_poll_for(NET_QUIET_MSEC);
	runs = sim_counts().worker_runs;
	net_poll_for(200);
	cr_assert_lt(sim_counts().worker_runs - runs, 20);
	net_allow(pair.client, 1);
	bed_received(recv, 8, 1);
}

/* The thread that listens is not the one that finishes connections. */
BOTH_TEST(faults, a_slow_thread_lets_no_request_overtake_a_connection, 10)
{
	struct party *server = party_open_listening(NULL);
	struct party *client = party_open(NULL);
	struct end *dialled[12], *accepted[BED_COUNT(dialled)];

	for (size_t i = 0; i < BED_COUNT(dialled); i++)
		dialled[i] = end_dial(client, server);
	sim_hold_worker(server->node.verbs, true);
	for (size_t i = 0; i < BED_COUNT(dialled); i++)
		accepted[i] = end_answer(server);
	for (size_t i = 0; i < BED_COUNT(dialled); i++)
		NET_UNTIL(dialled[i]->connected);
	sim_settle();
	end_dial(client, server);
	party_request(server);
	for (size_t i = 0; i < BED_COUNT(dialled); i++)
		cr_assert(accepted[i]->connected);
	sim_hold_worker(server->node.verbs, false);
}

BOTH_TEST(faults, a_client_that_stalls_holds_up_no_other_request, 4)
{
	struct party *server = party_open_listening(NULL);
	struct party *slow = party_open(NULL);
	struct end *stalled, *abandoned;
	struct request *requests[2];

	for (size_t i = 0; i < BED_COUNT(requests); i++) {
		end_dial(slow, server);
		requests[i] = party_request(server);
	}
	sim_hold_worker(slow->node.verbs, true);
	stalled = end_open(server, requests[0]);
	abandoned = end_open(server, requests[1]);
	BED_MUST(fi_accept(stalled->node.ep, NULL, 0));
	BED_MUST(fi_accept(abandoned->node.ep, NULL, 0));
	end_close(abandoned);
	pair_check(pair_connect(party_open(NULL), server));
	cr_assert(!stalled->connected && !stalled->err);
	sim_hold_worker(slow->node.verbs, false);
	end_await_connection(stalled);
}
