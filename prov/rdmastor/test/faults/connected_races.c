/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Threads that connect, transfer and close while others read the same queues.
 * They share only each endpoint's flags, as crew.h explains.
 */
#include <stdlib.h>

#include "bed/events.h"
#include "faults/crew.h"

#define CALLERS 3
#define ROUNDS 3

/* It outlives its endpoint, whose context it is. */
struct line {
	struct fid_ep *_Atomic ep;
	atomic_bool connected, ended;
};

/* Its number is the private data of its request. */
static struct call {
	struct line client, server;
} calls[CALLERS * ROUNDS];

static struct bed_node *client, *server;
static struct fid_pep *listener;
static struct fid_ep *context;
static atomic_bool stopping;

static struct bed_node *open_node(uint32_t protocol, size_t rx_contexts)
{
	struct fi_info *hints = bed_rma_hints();
	struct bed_node *node;

	bed_set("EAGER_LIMIT", "4k");
	bed_set("MAX_PEERS", "16");
	bed_set("RX_RESERVE", "4");
	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->protocol = protocol;
	hints->ep_attr->rx_ctx_cnt = rx_contexts;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	node = bed_open(.hints = hints, .wait_obj = FI_WAIT_FD,
			.leave_disabled = true);
	bed_eq(node);
	return node;
}

static struct fid_ep *open_line(struct line *line, struct bed_node *node,
				struct fi_info *info)
{
	struct fid_ep *ep;

	BED_MUST(fi_endpoint(node->domain, info, &ep, line));
	BED_MUST(fi_ep_bind(ep, &node->eq->fid, 0));
	BED_MUST(fi_ep_bind(ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	if (node == server && context)
		BED_MUST(fi_ep_bind(ep, &context->fid, 0));
	line->ep = ep;
	return ep;
}

/* An event's endpoint may be closing in another thread: look at no member. */
static struct line *line_of(const struct bed_node *node, const struct fid *fid)
{
	for (size_t i = 0; i < BED_COUNT(calls); i++) {
		struct line *line = node == client ? &calls[i].client :
						     &calls[i].server;

		if ((void *)line->ep == fid)
			return line;
	}
	return NULL;
}

static void *serve_events(void *arg)
{
	struct bed_node *node = arg;
	struct {
		struct fid *fid;
		struct fi_info *info;
		uint8_t number;
	} event;
	uint32_t type;

	while (!stopping) {
		ssize_t len = fi_eq_sread(node->eq, &type, &event,
					  sizeof(event), 50, 0);
		struct line *line;

		if (len == -FI_EAGAIN)
			continue;
		cr_assert_gt(len, 0, "fi_eq_sread: %zd", len);
		if (type == FI_CONNREQ) {
			line = &calls[event.number].server;
			BED_MUST(fi_accept(open_line(line, node, event.info),
					   NULL, 0));
			fi_freeinfo(event.info);
		} else if ((line = line_of(node, event.fid))) {
			*(type == FI_CONNECTED ? &line->connected :
						 &line->ended) = true;
		}
	}
	return NULL;
}

static void *serve_completions(void *cq)
{
	struct fi_cq_tagged_entry entry;

	while (!stopping)
		crew_file(cq, &entry, fi_cq_sread(cq, &entry, 1, NULL, 50));
	return NULL;
}

static void reap(void)
{
	crew_reap(client->cq);
	crew_reap(server->cq);
	world_sleep(1);
}

/* With a shared context any caller's message may come, so all are alike. */
static void pass(struct line *from, struct line *to, size_t len)
{
	char *out = malloc(len), *in = calloc(1, RENDEZVOUS_SIZE);
	struct job send = { 0 }, recv = { 0 };

	bed_fill(out, len, len);
	BED_MUST((int)fi_recv(to->ep, in, RENDEZVOUS_SIZE, NULL, 0, &recv));
	BED_MUST((int)fi_send(from->ep, out, len, NULL, 0, &send));
	WORLD_UNTIL(send.done && recv.done, reap());
	cr_assert(recv.len == len || context);
	bed_check(in, recv.len, recv.len);
	free(out);
	free(in);
}

static void close_line(struct line *line)
{
	BED_MUST(fi_close(&atomic_exchange(&line->ep, NULL)->fid));
}

static void make_call(uint8_t number)
{
	struct call *call = &calls[number];
	struct fid_ep *ep = open_line(&call->client, client, client->info);

	BED_MUST(fi_connect(ep, &server->name, &number, sizeof(number)));
	WORLD_UNTIL(call->client.connected && call->server.connected, reap());
	pass(&call->client, &call->server, 8);
	pass(&call->server, &call->client, RENDEZVOUS_SIZE);
	pass(&call->client, &call->server, RENDEZVOUS_SIZE);
	if (number % 2) {
		BED_MUST(fi_shutdown(ep, 0));
		WORLD_UNTIL(call->server.ended, reap());
	}
	close_line(&call->server);
	close_line(&call->client);
}

static void *make_calls(void *first)
{
	for (uint8_t round = 0; round < ROUNDS; round++)
		make_call((uint8_t)((struct call *)first - calls + round));
	return NULL;
}

static void call_in_threads(void)
{
	size_t len = sizeof(server->name);
	pthread_t callers[CALLERS], readers[3];

	BED_MUST(fi_passive_ep(server->fabric, server->info, &listener, NULL));
	bed_keep(server, &listener->fid);
	BED_MUST(fi_pep_bind(listener, &server->eq->fid, 0));
	BED_MUST(fi_listen(listener));
	BED_MUST(fi_getname(&listener->fid, &server->name, &len));

	readers[0] = crew_start(serve_events, client);
	readers[1] = crew_start(serve_events, server);
	readers[2] = crew_start(serve_completions, server->cq);
	for (size_t i = 0; i < CALLERS; i++)
		callers[i] = crew_start(make_calls, &calls[i * ROUNDS]);
	for (size_t i = 0; i < CALLERS; i++)
		crew_join(callers[i]);
	stopping = true;
	for (size_t i = 0; i < BED_COUNT(readers); i++)
		crew_join(readers[i]);
}

BED_TEST(races, connected_endpoints_come_and_go, 1)
{
	client = open_node(FI_PROTO_UNSPEC, 0);
	server = open_node(FI_PROTO_UNSPEC, 0);
	call_in_threads();
}

BED_TEST(races, connected_endpoints_share_a_receive_context, 1)
{
	client = open_node(FI_PROTO_UNSPEC, 0);
	server = open_node(FI_PROTO_UNSPEC, FI_SHARED_CONTEXT);
	BED_MUST(fi_srx_context(server->domain, server->info->rx_attr, &context,
				NULL));
	bed_keep(server, &context->fid);
	call_in_threads();
}

BED_TEST(races, connected_raw_endpoints_come_and_go, 1)
{
	world_need_verbs("raw endpoints");
	client = open_node(FI_PROTO_RDMA_CM_IB_RC, 0);
	server = open_node(FI_PROTO_RDMA_CM_IB_RC, 0);
	call_in_threads();
}
