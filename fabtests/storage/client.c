/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/storage.h"

static void post_receive(struct client *client, struct client_receive *receive)
{
	FT_CHECK(fi_recv(client->endpoint->ep, &receive->round,
			 sizeof(receive->round), NULL, FI_ADDR_UNSPEC,
			 receive));
}

void client_open(uint32_t id, struct ft_endpoint *endpoint, fi_addr_t server)
{
	struct client *client = &cluster.clients[id];

	client->endpoint = endpoint;
	client->server = server;
	client->request.client = id;
	client->pages =
		FT_NONNULL(aligned_alloc(STORAGE_PAGE_SIZE, STORAGE_LIST_SIZE));
	for (size_t page = 0; page < STORAGE_PAGES; page++)
		ft_fill(client->pages + page * STORAGE_PAGE_SIZE,
			STORAGE_PAGE_SIZE, storage_page_seed(id, page));
	client->mr = ft_mr_reg(endpoint, client->pages, STORAGE_LIST_SIZE,
			       FI_REMOTE_READ);
	for (size_t i = 0; i < CLIENT_MAX_DEPTH; i++)
		post_receive(client, &client->receives[i]);
}

void client_close(struct client *client)
{
	FT_CLOSE(client->mr);
	free(client->pages);
	free(client->round_ends);
}

void client_abandon_round(struct client *client)
{
	client->request.round++;
	client->unsent = client->unanswered = 0;
}

static void on_error(struct client *client, int err)
{
	ft_expect(client->plan.may_fail,
		  "client %u was never stalled, but failed: %s",
		  client->request.client, fi_strerror(err));
	client_abandon_round(client);
}

static void on_sent(struct client *client, struct client_send *send, int err)
{
	send->busy = false;
	if (err && send->request.round == client->request.round)
		on_error(client, err);
}

static void end_round(struct client *client, uint64_t now)
{
	if (client->rounds == client->capacity) {
		client->capacity = 2 * client->capacity + 16;
		client->round_ends = FT_NONNULL(reallocarray(
			client->round_ends, client->capacity, sizeof(now)));
	}
	client->round_ends[client->rounds++] = now;
}

static void on_reply(struct client *client, struct client_receive *receive,
		     uint64_t now)
{
	if (receive->round == client->request.round) {
		ft_expect(client->unanswered, "client %u got a reply too many",
			  client->request.client);
		if (!--client->unanswered)
			end_round(client, now);
	}
	post_receive(client, receive);
}

static void start_round(struct client *client, uint64_t now)
{
	struct client_plan *plan = &client->plan;

	client->request.round++;
	client->request.stall_depth = plan->stall_next ? plan->depth : 0;
	client->unsent = client->unanswered = plan->depth;
	plan->stall_next = false;
	plan->next_start = now + plan->period;
}

static bool send_request(struct client *client)
{
	struct storage_request *request = &client->request;
	struct client_send *send =
		&client->sends[request->number % CLIENT_MAX_DEPTH];
	uint64_t base = ft_remote_address(client->endpoint, client->pages);
	ssize_t result;

	if (send->busy)
		return false;
	for (size_t i = 0; i < STORAGE_PAGES; i++)
		request->pages[i] = (struct fi_rma_iov){
			base + storage_page(request, i) * STORAGE_PAGE_SIZE,
			STORAGE_PAGE_SIZE, fi_mr_key(client->mr)
		};
	send->request = *request;
	result = fi_send(client->endpoint->ep, &send->request, sizeof(*request),
			 NULL, client->server, send);
	if (!result) {
		send->busy = true;
		request->number++;
		client->unsent--;
	} else if (result != -FI_EAGAIN) {
		on_error(client, (int)-result);
	}
	return !result;
}

bool client_step(struct client *client, uint64_t now)
{
	struct fi_cq_err_entry entry;
	bool worked = false;

	if (client->frozen)
		return false;
	while (ft_next_completion(client->endpoint->cq, &entry)) {
		if (entry.flags & FI_RECV) {
			ft_check("a receive", -entry.err);
			on_reply(client, entry.op_context, now);
		} else {
			on_sent(client, entry.op_context, entry.err);
		}
		worked = true;
	}
	if (!client->unanswered && client->plan.depth &&
	    now >= client->plan.next_start)
		start_round(client, now);
	while (client->unsent && send_request(client))
		worked = true;
	return worked;
}
