/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Endpoints that share a completion queue, or a receive context. */
#include "connected/net.h"

#define ENDS 8
#define TAG 1

static struct party *servers, *clients;
static struct pair pairs[ENDS];

static void connect_all(void)
{
	clients = party_open(NULL);
	for (size_t i = 0; i < ENDS; i++)
		pairs[i] = pair_connect(clients, servers);
}

static void open_star(void)
{
	servers = party_open_listening(NULL);
	connect_all();
}

/* Receives go in the opposite order, so that any mix-up shows. */
static void pass_on_each(size_t len)
{
	struct bed_op *sends[ENDS], *recvs[ENDS];
	size_t early = world_random(ENDS + 1);

	for (size_t i = ENDS; i-- > early;)
		recvs[i] = net_recv(pairs[i].server->node.ep, len);
	for (size_t i = 0; i < ENDS; i++)
		sends[i] = net_send(pairs[i].client, len, i);
	net_poll_for(2);
	for (size_t i = early; i--;)
		recvs[i] = net_recv(pairs[i].server->node.ep, len);
	for (size_t i = 0; i < ENDS; i++) {
		bed_received(recvs[i], len, i);
		bed_wait(sends[i]);
	}
}

BOTH_TEST(sharing, no_message_crosses_between_endpoints, 10)
{
	open_star();
	WITH_SIZES(pass_on_each, EACH_KIND);
}

MSG_TEST(sharing, peeking_and_cancelling_stay_with_their_endpoint, 10)
{
	const struct fi_msg_tagged peek = { .tag = TAG, .context = bed_op() };
	struct bed_node *mine, *other;
	struct bed_op *recv;

	open_star();
	mine = &pairs[0].server->node;
	other = &pairs[1].server->node;
	bed_send(&pairs[0].client->node, mine, 8, TAG, 1);
	bed_await_unexpected(mine, TAG);
	BED_POST(fi_trecvmsg(other->ep, &peek, FI_PEEK | FI_COMPLETION));
	cr_assert_eq(bed_result(peek.context), FI_ENOMSG);

	recv = bed_recv(other, 8, TAG);
	fi_cancel(&mine->ep->fid, recv);
	bed_send(&pairs[1].client->node, other, 8, TAG, 2);
	bed_received(recv, 8, 2);

	/* Its unexpected message goes with it, and to no later endpoint. */
	end_close(pairs[0].server);
	pairs[0] = pair_connect(clients, servers);
	bed_send(&pairs[0].client->node, mine, 8, TAG, 3);
	bed_received(bed_recv(&pairs[0].server->node, 8, TAG), 8, 3);
}

#define IN_FLIGHT 6

struct work {
	struct bed_op *sends[IN_FLIGHT], *recvs[IN_FLIGHT];
};

static size_t len_of(size_t i)
{
	return i % 3 ? 5 * KIB * i : LARGE;
}

static struct work start_work(struct end *from, struct end *to)
{
	struct work work;

	for (size_t i = 0; i < IN_FLIGHT; i++) {
		work.recvs[i] = net_recv(to->node.ep, LARGE);
		work.sends[i] = net_send(from, len_of(i), i);
	}
	return work;
}

static void finish_work(const struct work *work)
{
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		bed_received(work->recvs[i], len_of(i), i);
		bed_wait(work->sends[i]);
	}
}

static void close_in_flight(struct pair victim)
{
	struct work out = start_work(victim.server, victim.client);
	struct work in = start_work(victim.client, victim.server);
	struct work others = start_work(pairs[0].server, pairs[0].client);

	for (uint64_t polls = world_random(10); polls--;)
		net_poll();
	end_close(victim.server);
	/* The buffers are the application's again. */
	for (size_t i = 0; i < IN_FLIGHT; i++)
		memset(in.recvs[i]->buf, 0, LARGE);
	finish_work(&others);

	NET_UNTIL(victim.client->shut_down);
	for (size_t i = 0; i < IN_FLIGHT; i++) {
		bed_result(in.sends[i]);
		if (!bed_result(out.recvs[i]))
			bed_received(out.recvs[i], len_of(i), i);
		bed_check_zeros(in.recvs[i]->buf, LARGE);
	}
}

BOTH_TEST(sharing, one_closes_with_work_in_flight_while_others_go_on, 25)
{
	/* A READ may find its key revoked before it finds the QP gone. */
	world_expect_access_errors();
	open_star();
	for (size_t i = 1; i < 4; i++)
		close_in_flight(pairs[i]);
}

static void open_hub_with_context(void)
{
	struct fi_info *hints = net_hints(false);

	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	servers = party_open_listening(hints);
	BED_MUST(fi_srx_context(servers->node.domain,
				servers->node.info->rx_attr, &servers->srx,
				NULL));
	bed_keep(&servers->node, &servers->srx->fid);
}

static void share_receives(size_t len)
{
	struct bed_node context = { .ep = servers->srx };
	struct bed_op *sends[ENDS];

	for (size_t i = 0; i < ENDS; i++) {
		struct bed_op *recv = net_recv(servers->srx, len);

		net_send(pairs[i].client, len, i);
		bed_received(recv, len, i);
		sends[i] = bed_send(&pairs[i].client->node, &context, len, i,
				    i);
	}
	for (size_t i = ENDS; i--;) {
		bed_received(bed_recv(&context, len, i), len, i);
		bed_wait(sends[i]);
	}
}

MSG_TEST(sharing, a_receive_context_serves_every_endpoint, 10)
{
	struct bed_op *first, *cancelled;

	open_hub_with_context();
	first = net_recv(servers->srx, 8);
	cancelled = net_recv(servers->srx, 8);
	connect_all();
	BED_MUST((int)fi_cancel(&servers->srx->fid, cancelled));
	cr_assert_eq(bed_result(cancelled), FI_ECANCELED);
	net_send(pairs[3].client, 8, 3);
	bed_received(first, 8, 3);

	WITH_SIZES(share_receives, 8, 40 * KIB, LARGE);
	net_transfer(pairs[0].server, pairs[0].client, LARGE);
	NET_FAILS(fi_close(&servers->srx->fid), FI_EBUSY);
}

MSG_TEST(sharing, a_contexts_receives_outlast_every_connection, 10)
{
	struct bed_op *recv;
	struct pair pair;

	open_hub_with_context();
	connect_all();
	recv = net_recv(servers->srx, LARGE);
	for (size_t i = 0; i < ENDS; i++) {
		end_close(pairs[i].client);
		NET_UNTIL(pairs[i].server->shut_down);
		end_close(pairs[i].server);
	}
	pair = pair_connect(clients, servers);
	net_send(pair.client, LARGE, 1);
	bed_received(recv, LARGE, 1);
	/* Closing must free this one. */
	net_recv(servers->srx, 8);
}

static void complete_on_own_queue(struct end *client, struct fid_cq *cq,
				  size_t len)
{
	struct bed_op *recv = net_recv(servers->srx, len);
	struct fi_cq_tagged_entry entry;

	net_send(client, len, 1);
	NET_UNTIL(fi_cq_read(cq, &entry, 1) == 1);
	cr_assert(entry.op_context == recv && entry.len == len);
	bed_check(recv->buf, len, 1);
}

MSG_TEST(sharing, a_contexts_receive_completes_where_its_message_came_in, 10)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED };
	struct end *client, *server;
	struct fid_cq *cq;

	open_hub_with_context();
	connect_all();
	BED_MUST(fi_cq_open(servers->node.domain, &attr, &cq, NULL));
	bed_keep(&servers->node, &cq->fid);
	client = end_dial(clients, servers);
	server = end_create(servers, party_request(servers));
	BED_MUST(fi_ep_bind(server->node.ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	cr_assert_lt(fi_enable(server->node.ep), 0);
	BED_MUST(fi_ep_bind(server->node.ep, &servers->srx->fid, 0));
	BED_MUST(fi_accept(server->node.ep, NULL, 0));
	end_await_connection(client);

	complete_on_own_queue(client, cq, 8);
	share_receives(8);
	complete_on_own_queue(client, cq, LARGE);
}

MSG_TEST(sharing, a_contexts_receive_is_cancelled_after_every_shutdown, 6)
{
	struct bed_op *recv;

	open_hub_with_context();
	connect_all();
	recv = net_recv(servers->srx, 8);
	for (size_t i = 0; i < ENDS; i++) {
		BED_MUST(fi_shutdown(pairs[i].server->node.ep, 0));
		pair_await_shutdown(pairs[i]);
	}
	end_close(pairs[0].server);
	BED_MUST((int)fi_cancel(&servers->srx->fid, recv));
	cr_assert_eq(bed_result(recv), FI_ECANCELED);
}
