/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "paths/dial.h"

#include <arpa/inet.h>

#define SEEDS 3
#define LEN 100

struct sim_subnet *subnet;

static unsigned int kind, way;
static void (*dial_body)(void);

static void run_on_subnet(void)
{
	subnet = way == ROCE ? sim_subnet() : sim_use_infiniband();
	subnet->forbids_umad = way == NO_UMAD;
	bed_set("PATH_DIR", folder());
	bed_set("MAX_PEERS", "64");
	bed_set("RX_RESERVE", "8");
	folder_empty();
	dial_body();
}

void dial_run(unsigned int cases, void (*body)(void))
{
	dial_body = body;
	for (kind = RDM; kind <= RAW; kind <<= 1)
		for (way = UMAD; way <= ROCE; way <<= 1)
			if (cases & kind && cases & way)
				net_run(SEEDS, kind == RAW, run_on_subnet);
	kind = 0;
}

void dial_name_failed_case(void)
{
	if (kind)
		cr_log_error(
			"with the kind %u and the way %u of enum dial_case",
			kind, way);
}

struct fi_info *dial_hints(void)
{
	return kind == RDM ? bed_hints() : net_hints(net_raw);
}

struct bed_node *client_open(struct fi_info *hints)
{
	return kind == RDM ? bed_open(.hints = hints) :
			     &party_open(hints)->node;
}

struct bed_node *server_open(unsigned int host)
{
	struct bed_node *node = kind == RDM ? client_open(NULL) :
					      &party_open_listening(NULL)->node;
	struct in_addr *addr = &((struct sockaddr_in *)&node->name)->sin_addr;

	/* RoCE has just the one host. */
	if (way != ROCE)
		addr->s_addr = htonl(ntohl(addr->s_addr) + host - 1);
	return node;
}

/* The private data tells the server whose request it is. */
struct dial *dial_with(struct end *end, struct bed_node *to)
{
	struct dial *dial = bed_zeros(sizeof(*dial));
	uintptr_t label = (uintptr_t)dial;

	*dial = (struct dial){ .to = to, .end = end };
	dial->recv = net_recv(end->node.ep, LEN);
	BED_MUST(fi_connect(end->node.ep, &to->name, &label, sizeof(label)));
	return dial;
}

struct dial *dial_begin(struct bed_node *from, struct bed_node *to)
{
	struct dial *dial;

	if (kind != RDM)
		return dial_with(end_open((struct party *)from, NULL), to);
	dial = bed_zeros(sizeof(*dial));
	dial->send = bed_send(from, to, LEN, (uintptr_t)dial, LEN);
	dial->to = to;
	return dial;
}

static void answer_all(struct party *server)
{
	net_poll();
	while (server->requests_taken < server->requests.count) {
		const struct request *request = party_request(server);
		struct dial *dial = *(struct dial *const *)request->data.bytes;

		cr_assert(dial, "the private data was lost");
		cr_assert(!dial->answer, "one connect has made two requests");
		dial->answer = end_open(server, request);
		BED_MUST(fi_accept(dial->answer->node.ep, NULL, 0));
	}
}

int dial_finish(struct dial *dial)
{
	struct end *end = dial->end;

	if (!end) {
		if (bed_result(dial->send))
			return dial->send->entry.err;
		dial->recv = bed_recv(dial->to, LEN, (uintptr_t)dial);
	} else {
		WORLD_UNTIL(end->connected || end->err,
			    answer_all((struct party *)dial->to));
		if (end->err)
			return end->err;
		end_await_connection(dial->answer);
		bed_wait(net_send(dial->answer, LEN, LEN));
	}
	bed_received(dial->recv, LEN, LEN);
	return 0;
}

int dial_result(struct bed_node *to)
{
	return dial_finish(dial_begin(client_open(NULL), to));
}
