/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/client.h"

#include <inttypes.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdlib.h>

#include "common/payload.h"
#include "common/program.h"
#include "storage/completion.h"

static void post_receive(struct client *client, struct client_receive *receive)
{
	ft_check("fi_recv", fi_recv(client->endpoint->ep, &receive->reply,
				    sizeof(receive->reply), NULL,
				    FI_ADDR_UNSPEC, receive));
}

void client_open(struct client *client, uint32_t id,
		 struct ft_endpoint *endpoint, fi_addr_t server)
{
	client->endpoint = endpoint;
	client->server = server;
	client->request.client = id;
	client->pages = aligned_alloc(STORAGE_PAGE_SIZE, STORAGE_LIST_SIZE);
	if (!client->pages)
		ft_fail("out of memory");
	for (size_t page = 0; page < STORAGE_PAGES; page++)
		ft_payload_fill(client->pages + page * STORAGE_PAGE_SIZE,
				STORAGE_PAGE_SIZE, storage_page_seed(id, page));
	ft_check("fi_mr_reg",
		 fi_mr_reg(endpoint->domain, client->pages, STORAGE_LIST_SIZE,
			   FI_REMOTE_READ, 0, 0, 0, &client->region, NULL));
	for (size_t i = 0; i < CLIENT_MAX_DEPTH; i++)
		post_receive(client, &client->receives[i]);
}

void client_close(struct client *client)
{
	ft_check("closing a region", fi_close(&client->region->fid));
	free(client->pages);
	history_clear(&client->history);
}

void client_abandon_round(struct client *client)
{
	client->request.round++;
	client->unsent = 0;
	client->unanswered = 0;
}

static void on_error(struct client *client, int err)
{
	if (!client->plan.may_fail)
		ft_fail("client %" PRIu32 " was never stalled, but failed: %s",
			client->request.client, fi_strerror(err));
	client_abandon_round(client);
}

static void on_sent(struct client *client, struct client_send *send, int err)
{
	send->busy = false;
	if (err && send->request.round == client->request.round)
		on_error(client, err);
}

static void on_reply(struct client *client, struct client_receive *receive,
		     uint64_t now)
{
	if (receive->reply.round == client->request.round) {
		if (!client->unanswered)
			ft_fail("client %" PRIu32 " got a reply too many",
				client->request.client);
		if (!--client->unanswered)
			history_add(&client->history, now);
	}
	post_receive(client, receive);
}

static void start_round(struct client *client, uint64_t now)
{
	struct client_plan *plan = &client->plan;

	client->request.round++;
	client->request.doomed = plan->doomed ? plan->depth : 0;
	client->unsent = plan->depth;
	client->unanswered = plan->depth;
	plan->doomed = false;
	plan->next_start = now + plan->period;
}

static bool send_request(struct client *client)
{
	struct storage_request *request = &client->request;
	struct ft_endpoint *endpoint = client->endpoint;
	struct client_send *send =
		&client->sends[request->number % CLIENT_MAX_DEPTH];
	uint64_t base = 0;
	ssize_t result;

	if (send->busy)
		return false;
	if (endpoint->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		base = (uintptr_t)client->pages;
	for (size_t i = 0; i < STORAGE_PAGES; i++)
		request->pages[i] = (struct fi_rma_iov){
			base + storage_page(request, i) * STORAGE_PAGE_SIZE,
			STORAGE_PAGE_SIZE, fi_mr_key(client->region)
		};

	send->request = *request;
	result = fi_send(endpoint->ep, &send->request, sizeof(send->request),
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
	while (next_completion(client->endpoint->cq, &entry)) {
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
