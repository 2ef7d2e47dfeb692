/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The cases that send messages on one link. Every instruction here is counted
 * against the provider, so tests stay outside the loops, and the steps of a
 * window are inline.
 */
#include "bench/messages.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "common/program.h"

#define STEP static inline __attribute__((always_inline))

/* Above the tag of any slot. */
#define SIGNAL_TAG (UINT64_C(1) << 40)
#define UNMATCHED_TAG (SIGNAL_TAG + 1)

STEP bool post_receive(const struct end *end, bool tagged, void *bytes,
		       size_t size, uint64_t tag, void *context)
{
	if (tagged)
		return ft_posted("fi_trecv",
				 fi_trecv(end->ep, bytes, size,
					  end->in.descriptor, FI_ADDR_UNSPEC,
					  tag, 0, context));
	return ft_posted("fi_recv",
			 fi_recv(end->ep, bytes, size, end->in.descriptor,
				 FI_ADDR_UNSPEC, context));
}

STEP bool post_send(const struct end *end, bool tagged, void *bytes,
		    size_t size, uint64_t tag, void *context)
{
	if (tagged)
		return ft_posted("fi_tsend", fi_tsend(end->ep, bytes, size,
						      end->out.descriptor,
						      end->peer, tag, context));
	return ft_posted("fi_send",
			 fi_send(end->ep, bytes, size, end->out.descriptor,
				 end->peer, context));
}

/* Out of line, so that the loops around it keep their values in registers. */
static __attribute__((noinline, cold)) void make_room(struct run *run)
{
	rig_wait(run->rig);
}

STEP void receive_slots(struct run *run, struct end *end, bool tagged,
			bool reverse)
{
	size_t size = run->shape.size, window = run->shape.window;
	size_t slot = reverse ? window - 1 : 0;
	ptrdiff_t step = reverse ? -1 : 1;
	struct fi_context2 *context = end->in.contexts + slot;
	char *bytes = end->in.bytes + slot * size;
	uint64_t tag = end->first_tag + slot;
	uint64_t last = end->first_tag + (window - 1 - slot);

	end->side->pending += window;
	for (;; tag += (uint64_t)step, context += step,
		bytes += step * (ptrdiff_t)size) {
		if (!post_receive(end, tagged, bytes, size, tag, context))
			ft_fail("the provider cannot hold %zu receives; lower -W",
				window * run->links);
		if (tag == last)
			return;
	}
}

STEP void send_slots(struct run *run, struct end *end, bool tagged)
{
	size_t size = run->shape.size;
	struct fi_context2 *context = end->out.contexts;
	char *bytes = end->out.bytes;
	uint64_t tag = end->first_tag, limit = tag + run->shape.window;

	end->side->pending += run->shape.window;
	do {
		while (!post_send(end, tagged, bytes, size, tag, context))
			make_room(run);
		bytes += size;
		context++;
	} while (++tag != limit);
}

STEP void receive_window(struct run *run, struct end *end)
{
	if (end->here && run->tagged)
		receive_slots(run, end, true, false);
	else if (end->here)
		receive_slots(run, end, false, false);
}

STEP void send_window(struct run *run, struct end *end)
{
	if (!end->here)
		return;
	if (run->shape.verify)
		run_fill(run, &end->out, end);
	if (run->tagged)
		send_slots(run, end, true);
	else
		send_slots(run, end, false);
}

static void verify_window(struct run *run, bool both_ways)
{
	struct link *link = run->link;

	for (size_t i = 0; i < run->links; i++, link = link->next) {
		if (link->server.here)
			run_verify(run, &link->server.in, &link->client);
		if (link->client.here && both_ways)
			run_verify(run, &link->client.in, &link->server);
	}
	run->round++;
}

STEP void finish_window(struct run *run, bool both_ways)
{
	rig_drain(run->rig);
	if (run->shape.verify)
		verify_window(run, both_ways);
}

/*
 * Holds the client until the server has got here, by an empty message. It would
 * otherwise run ahead of the receives, and time only its own buffering.
 */
static void signal_client(struct run *run)
{
	struct end *client = &run->link->client, *server = &run->link->server;
	size_t spare = run->shape.window;

	if (server->here) {
		server->side->pending++;
		while (!post_send(server, run->tagged, server->out.bytes, 0,
				  SIGNAL_TAG, &server->out.contexts[spare]))
			make_room(run);
	} else {
		client->side->pending++;
		while (!post_receive(client, run->tagged, client->in.bytes, 0,
				     SIGNAL_TAG, &client->in.contexts[spare]))
			make_room(run);
		rig_drain(run->rig);
	}
}

STEP void wait_for_server(struct run *run)
{
	if (run->rig->split)
		signal_client(run);
}

static void window_stream(struct run *run)
{
	struct link *link = run->link;

	receive_window(run, &link->server);
	wait_for_server(run);
	send_window(run, &link->client);
	finish_window(run, false);
}

static void window_reverse(struct run *run)
{
	struct link *link = run->link;

	if (link->server.here)
		receive_slots(run, &link->server, true, true);
	wait_for_server(run);
	send_window(run, &link->client);
	finish_window(run, false);
}

static void window_pingpong(struct run *run)
{
	struct link *link = run->link;

	receive_window(run, &link->server);
	receive_window(run, &link->client);
	send_window(run, &link->client);
	rig_drain_side(run->rig, link->server.side);
	send_window(run, &link->server);
	finish_window(run, true);
}

void window_duplex(struct run *run)
{
	struct link *link = run->link;

	receive_window(run, &link->server);
	receive_window(run, &link->client);
	send_window(run, &link->client);
	send_window(run, &link->server);
	finish_window(run, true);
}

void window_confirmed(struct run *run)
{
	receive_window(run, &run->link->server);
	send_window(run, &run->link->client);
	finish_window(run, false);
	wait_for_server(run);
	rig_drain(run->rig);
}

void window_fanin(struct run *run)
{
	struct link *link = run->link;

	for (size_t i = 0; i < run->links; i++, link = link->next)
		receive_window(run, &link->server);
	wait_for_server(run);
	link = run->link;
	for (size_t i = 0; i < run->links; i++, link = link->next)
		send_window(run, &link->client);
	finish_window(run, false);
}

static struct result measure_link(struct rig *rig, const struct shape *shape,
				  window_function *window, size_t streams)
{
	struct result result;
	struct run run;

	run_open_pair(&run, rig, shape);
	result = measure(&run, window, streams);
	run_close(&run);
	return result;
}

struct result case_stream(struct rig *rig, const struct shape *shape)
{
	return measure_link(rig, shape, window_stream, 1);
}

struct result case_pingpong(struct rig *rig, const struct shape *shape)
{
	return measure_link(rig, shape, window_pingpong, 2);
}

struct result case_duplex(struct rig *rig, const struct shape *shape)
{
	return measure_link(rig, shape, window_duplex, 2);
}

static const struct result no_tags = { .unsupported = "no tagged messages" };

struct result case_reverse(struct rig *rig, const struct shape *shape)
{
	if (!(rig->info->caps & FI_TAGGED))
		return no_tags;
	return measure_link(rig, shape, window_reverse, 1);
}

/* They have no room, so they need no buffer. */
static bool post_unmatched(struct rig *rig, size_t count)
{
	struct fi_context2 *contexts = ft_alloc(count, sizeof(*contexts));
	const struct end *server = &rig->links->server;

	rig->kept = contexts;
	for (size_t i = 0; i < count && server->here; i++)
		if (!post_receive(server, true, NULL, 0, UNMATCHED_TAG + i,
				  &contexts[i]))
			return false;
	return true;
}

struct result case_depth(struct rig *rig, const struct shape *shape)
{
	if (!(rig->info->caps & FI_TAGGED))
		return no_tags;
	if (!rig->links) {
		link_establish(rig, rig_add_client(rig), rig->server);
		rig->full = !control_agree(rig->control,
					   post_unmatched(rig, shape->posted));
	}
	if (rig->full)
		return (struct result){
			.unsupported = "too many receives; lower --posted"
		};
	return case_stream(rig, shape);
}
