/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "connected/net.h"

#include "bed/internal.h"

bool net_raw;

static struct bed_list parties;
static void (*net_body)(void);

void net_forget_parties(void)
{
	bed_list_clear(&parties);
}

static void run_and_close(void)
{
	net_body();
	for (size_t i = 0; i < parties.count; i++)
		party_close(parties.items[i]);
	net_forget_parties();
}

static void run_bed(void)
{
	bed_run(run_and_close);
}

void net_run(unsigned int seeds, bool raw, void (*body)(void))
{
	net_body = body;
	net_raw = raw;
	world_run(seeds, run_bed);
	net_raw = false;
}

void net_name_failed_kind(void)
{
	if (net_raw)
		cr_log_error("with raw endpoints");
}

/* Parties */

struct fi_info *net_hints(bool raw)
{
	struct fi_info *hints = bed_hints();

	hints->caps = FI_MSG | FI_RMA | (raw ? 0 : FI_TAGGED);
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode = BED_MR_MODE;
	if (raw) {
		hints->mode = FI_RX_CQ_DATA;
		hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	}
	return hints;
}

struct party *party_open_at(const char *host, struct fi_info *hints)
{
	struct fi_eq_attr eq = { .flags = FI_WRITE, .wait_obj = FI_WAIT_FD };
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED,
				 .wait_obj = FI_WAIT_FD };
	struct party *party = bed_zeros(sizeof(*party));
	struct bed_node *node = &party->node;

	if (!hints)
		hints = net_hints(net_raw);
	BED_MUST(bed_getinfo(host, NULL, FI_SOURCE, hints, &node->info));
	fi_freeinfo(hints);
	node->fabric = bed_fabric(node->info);
	BED_MUST(fi_eq_open(node->fabric, &eq, &party->node.eq, NULL));
	BED_MUST(fi_domain(node->fabric, node->info, &node->domain, NULL));
	node->verbs = world_newest_context();
	BED_MUST(fi_cq_open(node->domain, &cq, &node->cq, NULL));
	node->number = bed_nodes.count;
	bed_list_add(&bed_nodes, node);
	bed_list_add(&parties, party);
	return party;
}

struct party *party_open(struct fi_info *hints)
{
	return party_open_at(world_addr(), hints);
}

void party_listen(struct party *party)
{
	struct bed_node *node = &party->node;
	size_t len = sizeof(node->name);

	if (!party->pep)
		BED_MUST(fi_passive_ep(node->fabric, node->info, &party->pep,
				       NULL));
	BED_MUST(fi_pep_bind(party->pep, &party->node.eq->fid, 0));
	BED_MUST(fi_listen(party->pep));
	BED_MUST(fi_getname(&party->pep->fid, &node->name, &len));
}

struct party *party_open_listening(struct fi_info *hints)
{
	struct party *party = party_open(hints);

	party_listen(party);
	return party;
}

void party_stop_listening(struct party *party)
{
	if (party->pep)
		BED_MUST(fi_close(&party->pep->fid));
	party->pep = NULL;
}

void party_close(struct party *party)
{
	for (size_t i = 0; i < party->ends.count; i++)
		end_close(party->ends.items[i]);
	bed_list_clear(&party->ends);
	party_stop_listening(party);
	for (size_t i = 0; i < party->requests.count; i++)
		fi_freeinfo(((struct request *)party->requests.items[i])->info);
	bed_list_clear(&party->requests);
	bed_close(&party->node);
}

struct request *party_request(struct party *party)
{
	NET_UNTIL(party->requests_taken < party->requests.count);
	return party->requests.items[party->requests_taken++];
}

/* Ends */

struct end *end_create(struct party *party, const struct request *request)
{
	struct end *end = bed_zeros(sizeof(*end));

	end->party = party;
	BED_MUST(fi_endpoint(party->node.domain,
			     request ? request->info : party->node.info,
			     &end->node.ep, end));
	bed_list_add(&party->ends, end);
	BED_MUST(fi_ep_bind(end->node.ep, &party->node.eq->fid, 0));
	return end;
}

struct end *end_enable(struct end *end)
{
	struct party *party = end->party;

	if (party->srx)
		BED_MUST(fi_ep_bind(end->node.ep, &party->srx->fid, 0));
	BED_MUST(fi_ep_bind(end->node.ep, &party->node.cq->fid,
			    FI_TRANSMIT | FI_RECV));
	BED_MUST(fi_enable(end->node.ep));
	return end;
}

struct end *end_open(struct party *party, const struct request *request)
{
	return end_enable(end_create(party, request));
}

void end_close(struct end *end)
{
	if (end->node.ep)
		BED_MUST(fi_close(&end->node.ep->fid));
	end->node.ep = NULL;
}

struct end *end_dial(struct party *from, const struct party *to)
{
	struct end *end = end_open(from, NULL);

	BED_MUST(fi_connect(end->node.ep, &to->node.name, NULL, 0));
	return end;
}

struct end *end_answer(struct party *party)
{
	struct end *end = end_open(party, party_request(party));

	BED_MUST(fi_accept(end->node.ep, NULL, 0));
	return end;
}

void end_await_connection(struct end *end)
{
	NET_UNTIL(end->connected || end->err);
	cr_assert(end->connected, "connecting: %s", fi_strerror(end->err));
}

int end_failure(struct end *end)
{
	NET_UNTIL(end->connected || end->err);
	cr_assert(!end->connected, "it has connected");
	return end->err;
}

struct pair pair_connect(struct party *client, struct party *server)
{
	struct pair pair = { .client = end_dial(client, server) };

	pair.server = end_answer(server);
	end_await_connection(pair.client);
	end_await_connection(pair.server);
	return pair;
}

struct pair pair_open(struct fi_info *hints)
{
	struct party *client = party_open(hints ? fi_dupinfo(hints) : NULL);

	return pair_connect(client, party_open_listening(hints));
}

void pair_await_shutdown(struct pair pair)
{
	NET_UNTIL(pair.client->shut_down && pair.server->shut_down);
}

/* Messages */

struct bed_op *net_send(struct end *from, size_t len, uint64_t id)
{
	return bed_send_untagged(&from->node, NULL, len, id);
}

struct bed_op *net_recv(struct fid_ep *ep, size_t len)
{
	return bed_recv_untagged(&(struct bed_node){ .ep = ep }, len);
}

void net_allow(struct end *from, uint64_t sends)
{
	BED_MUST(fi_setopt(&from->node.ep->fid, FI_OPT_ENDPOINT,
			   FI_RDMASTOR_OPT_PEER_CREDITS, &sends,
			   sizeof(sends)));
}

void net_transfer(struct end *from, struct end *to, size_t len)
{
	struct bed_op *recv = net_recv(to->node.ep, len);

	bed_wait(net_send(from, len, len));
	bed_received(recv, len, len);
}

void pair_check(struct pair pair)
{
	net_transfer(pair.client, pair.server, 8);
	net_transfer(pair.server, pair.client, 9);
}

/* Polling */

static struct end *open_end_named(struct party *party, const struct fid *fid)
{
	for (size_t i = 0; i < party->ends.count; i++) {
		struct end *end = party->ends.items[i];

		if (end->node.ep && &end->node.ep->fid == fid) {
			cr_assert(!end->err && !end->shut_down,
				  "an event follows an endpoint's last");
			return end;
		}
	}
	cr_assert_fail("an event names no open endpoint");
	return NULL;
}

static void keep_data(struct private_data *data, const void *bytes, size_t len)
{
	cr_assert_leq(len, sizeof(data->bytes));
	if (len)
		memcpy(data->bytes, bytes, len);
	data->len = len;
}

static void file_error(struct party *party)
{
	struct fi_eq_err_entry entry = { 0 };
	struct end *end;

	cr_assert_eq(fi_eq_readerr(party->node.eq, &entry, 0), sizeof(entry));
	end = open_end_named(party, entry.fid);
	cr_assert(!end->connected, "an error follows FI_CONNECTED: %s",
		  fi_strerror(entry.err));
	cr_assert(entry.err > 0 && entry.context == end);
	end->err = entry.err;
	keep_data(&end->data, entry.err_data, entry.err_data_size);
}

static void file_request(struct party *party, const struct cm_event *event,
			 size_t len)
{
	struct request *request = bed_zeros(sizeof(*request));

	cr_assert(party->pep && event->fid == &party->pep->fid,
		  "a request names no open listener");
	cr_assert(event->info && event->info->handle);
	request->info = event->info;
	keep_data(&request->data, event->data, len);
	bed_list_add(&party->requests, request);
}

static void record_event(struct end *end, uint32_t type,
			 const struct cm_event *event, size_t len)
{
	if (type == FI_CONNECTED) {
		cr_assert(!end->connected, "FI_CONNECTED has come twice");
		end->connected = true;
		keep_data(&end->data, event->data, len);
	} else {
		cr_assert_eq(type, FI_SHUTDOWN);
		cr_assert(end->connected, "FI_SHUTDOWN before FI_CONNECTED");
		end->shut_down = true;
	}
}

static void read_event(struct party *party)
{
	struct cm_event event;
	uint32_t type;
	ssize_t len = fi_eq_read(party->node.eq, &type, &event, sizeof(event),
				 0);

	if (len == -FI_EAGAIN)
		return;
	if (len == -FI_EAVAIL) {
		file_error(party);
		return;
	}
	len -= (ssize_t)sizeof(struct fi_eq_cm_entry);
	cr_assert_geq(len, 0);
	if (type == FI_CONNREQ)
		file_request(party, &event, (size_t)len);
	else
		record_event(open_end_named(party, event.fid), type, &event,
			     (size_t)len);
}

void net_poll(void)
{
	for (size_t i = 0; i < parties.count; i++) {
		struct party *party = parties.items[i];

		if (party->node.eq && !party->holds_events && !party->node.away)
			read_event(party);
	}
	bed_poll();
}

void net_poll_for(unsigned int msec)
{
	uint64_t end = world_msec() + msec;

	while (world_msec() < end)
		net_poll();
}
