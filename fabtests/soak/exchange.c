/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An exchange is a request and a burst of transfers. Both ends derive the kind,
 * the sizes and the bytes from its number.
 *
 *	kind	the server				the client
 *	push	answers, then receives			sends once answered
 *	pull	sends					receives
 *	read	reads the client's memory, answers	closes its keys
 *	write	writes it, answers			the same, and verifies
 *
 * The messages of a burst have one tag, so their order is checked too. Each
 * races with the posting of its receive. That is posted even after an error, or
 * what a dead peer had sent would stay for ever and look like a leak.
 */
#include "soak/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "common/program.h"

/* An exchange's number is even, and tags its burst. */
#define REQUEST_TAG 0
#define ANSWER_BIT 1
#define SIZE_BITS 24

enum kind {
	PUSH,
	PULL,
	READ,
	WRITE,
	KINDS
};

struct request {
	uint64_t id;
	unsigned int member, generation;
	struct fi_rma_iov ranges[BURST];
};

struct exchange {
	struct worker *worker;
	struct batch *batch;
	struct port *port;
	struct activity *plan;
	enum kind kind;
	fi_addr_t address;
	bool is_broken;
	struct request request;
};

static _Noreturn void fail(const struct exchange *ex, const char *what)
{
	ft_fail("member %u, in %s %#" PRIx64 " with member %u, %s: %s",
		ex->port->index, ex->plan->kind, ex->plan->id, ex->plan->peer,
		ex->plan->step, what);
}

/* Mostly small, since the few large ones take nearly all the time. */
static size_t draw_size(uint64_t *random, size_t max)
{
	size_t bits = draw(random, SIZE_BITS), other = draw(random, SIZE_BITS);
	size_t size = draw(random, (size_t)1 << MIN(bits, other + 6));

	if (!draw(random, 8))
		size = ft_thresholds[draw(random, ft_threshold_count)] - 1 +
		       draw(random, 3);
	return size % (max + 1);
}

static void begin(struct exchange *ex, unsigned int peer)
{
	static const char *const names[KINDS] = { "push", "pull", "read",
						  "write" };
	struct activity *plan = ex->plan;
	struct board *board = ex->port->board;
	uint64_t random = ex->request.id;

	ex->kind = (enum kind)draw(&random, KINDS);
	plan->kind = names[ex->kind];
	plan->step = "preparing";
	plan->peer = peer;
	plan->id = ex->request.id;
	plan->count = 1 + draw(&random, BURST);
	for (size_t i = 0; i < plan->count; i++)
		plan->sizes[i] = draw_size(&random, board->options.max_size);
	plan->since = ft_now_ns();
	for (size_t i = 0; i < plan->count; i++)
		board->remaps += buffer_prepare(&ex->worker->buffers[i],
						plan->sizes[i],
						&ex->worker->random);
}

static void finish(struct exchange *ex)
{
	ex->port->board->broken += ex->is_broken;
	ex->plan->since = 0;
	port_let_go(ex->port, ex->plan->peer);
}

static bool peer_is_up(const struct exchange *ex)
{
	return ex->port->board->seats[ex->plan->peer].is_up;
}

/* Returns whether all went well. Only a kill excuses an error. */
static bool judge(struct exchange *ex, int err)
{
	if (err && peer_is_up(ex))
		fail(ex, fi_strerror(err));
	ex->is_broken |= err != 0;
	return !err;
}

static int await(struct exchange *ex, const char *step)
{
	ex->plan->step = step;
	return batch_await(ex->batch);
}

static void post_send(struct exchange *ex, const void *data, size_t size,
		      uint64_t tag)
{
	void *context = batch_add(ex->batch);

	while (!batch_posted(ex->batch,
			     fi_tsend(ex->port->endpoint.ep, data, size, NULL,
				      ex->address, tag, context)))
		;
}

static void post_receive(struct exchange *ex, void *data, size_t size,
			 uint64_t tag)
{
	void *context = batch_add(ex->batch);

	while (!batch_posted(ex->batch,
			     fi_trecv(ex->port->endpoint.ep, data, size, NULL,
				      ex->address, tag, 0, context)))
		;
}

static void post_access(struct exchange *ex, const struct buffer *buffer,
			const struct fi_rma_iov *range)
{
	const struct iovec local = { buffer->data, buffer->size };
	const struct fi_msg_rma access = { .msg_iov = &local,
					   .iov_count = 1,
					   .addr = ex->address,
					   .rma_iov = range,
					   .rma_iov_count = 1,
					   .context = batch_add(ex->batch) };
	struct fid_ep *ep = ex->port->endpoint.ep;

	while (!batch_posted(ex->batch,
			     ex->kind == READ ?
				     fi_readmsg(ep, &access, 0) :
				     fi_writemsg(ep, &access,
						 FI_DELIVERY_COMPLETE)))
		;
}

static void fill(struct exchange *ex)
{
	const struct board *board = ex->port->board;

	for (size_t i = 0; i < ex->plan->count; i++) {
		struct buffer *buffer = &ex->worker->buffers[i];

		ft_payload_fill(buffer->data, buffer->size, ex->plan->id + i);
		if (board->options.plant == PLANT_BYTE &&
		    buffer->size > 64 * FT_KIB)
			buffer->data[buffer->size / 2] ^= 1;
	}
}

static void verify(struct exchange *ex)
{
	char what[96];

	ex->plan->step = "verifying";
	for (size_t i = 0; i < ex->plan->count; i++) {
		const struct buffer *buffer = &ex->worker->buffers[i];
		size_t good = ft_payload_mismatch(buffer->data, buffer->size,
						  ex->plan->id + i);

		if (good < buffer->size) {
			snprintf(what, sizeof(what),
				 "byte %zu of %zu is wrong in transfer %zu",
				 good, buffer->size, i);
			fail(ex, what);
		}
		if (!buffer_guards_intact(buffer))
			fail(ex, "bytes beside a buffer have changed");
		ex->port->board->transfers++;
		ex->port->board->bytes += buffer->size;
	}
}

static void send_burst(struct exchange *ex)
{
	const struct buffer *buffers = ex->worker->buffers;

	fill(ex);
	for (size_t i = 0; i < ex->plan->count; i++)
		post_send(ex, buffers[i].data, buffers[i].size, ex->plan->id);
	judge(ex, await(ex, "sending"));
}

static void receive_burst(struct exchange *ex)
{
	const struct buffer *buffers = ex->worker->buffers;

	for (size_t i = 0; i < ex->plan->count; i++)
		post_receive(ex, buffers[i].data,
			     buffers[i].size + FT_GUARD_SIZE, ex->plan->id);
	if (!judge(ex, await(ex, "receiving")))
		return;
	for (size_t i = 0; i < ex->plan->count; i++)
		if (ex->batch->operations[i].received != buffers[i].size)
			fail(ex, "a message has the wrong length");
	verify(ex);
}

static void access_burst(struct exchange *ex)
{
	if (ex->kind == WRITE)
		fill(ex);
	for (size_t i = 0; i < ex->plan->count; i++)
		post_access(ex, &ex->worker->buffers[i],
			    &ex->request.ranges[i]);
	if (judge(ex, await(ex, "accessing")) && ex->kind == READ)
		verify(ex);
}

static void answer(struct exchange *ex)
{
	if (ex->port->board->options.plant == PLANT_HANG && ex->kind == WRITE)
		return;
	post_send(ex, NULL, 0, ex->plan->id | ANSWER_BIT);
	judge(ex, await(ex, "answering"));
}

static bool await_answer(struct exchange *ex)
{
	post_receive(ex, NULL, 0, ex->plan->id | ANSWER_BIT);
	return judge(ex, await(ex, "awaiting the answer"));
}

/* Returns whether the peer may have got it. */
static bool send_request(struct exchange *ex)
{
	bool has_served = ex->port->seat->served_by & 1U << ex->plan->peer;
	int err;

	post_send(ex, &ex->request, sizeof(ex->request), REQUEST_TAG);
	err = await(ex, "requesting");
	/* It can have gone into the connection to the peer's predecessor. */
	if (err == FI_ECONNRESET && !has_served && peer_is_up(ex)) {
		ex->is_broken = true;
		return false;
	}
	judge(ex, err);
	return true;
}

static void lend_memory(struct exchange *ex)
{
	uint64_t right = ex->kind == READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
	struct fid_mr *regions[BURST];
	size_t count = ex->plan->count;

	if (ex->kind == READ)
		fill(ex);
	for (size_t i = 0; i < count; i++) {
		const struct buffer *buffer = &ex->worker->buffers[i];

		ft_check("fi_mr_reg",
			 fi_mr_reg(ex->port->endpoint.domain, buffer->data,
				   MAX(buffer->size, 1), right, 0, 0, 0,
				   &regions[i], NULL));
		ex->request.ranges[i] =
			(struct fi_rma_iov){ (uintptr_t)buffer->data,
					     buffer->size,
					     fi_mr_key(regions[i]) };
	}
	if (send_request(ex) && await_answer(ex) && ex->kind == WRITE)
		verify(ex);
	ex->plan->step = "closing its keys";
	for (size_t i = 0; i < count; i++)
		ft_check("closing a region", fi_close(&regions[i]->fid));
}

static struct exchange exchange_of(struct worker *worker)
{
	return (struct exchange){ .worker = worker,
				  .batch = &worker->batch,
				  .port = worker->batch.port,
				  .plan = worker->batch.activity,
				  .address = FI_ADDR_UNSPEC };
}

bool exchange_start(struct worker *worker)
{
	unsigned int peer = (unsigned int)draw(&worker->random, MEMBERS);
	struct exchange ex = exchange_of(worker);
	struct port *port = ex.port;

	if (!port_hold(port, peer, &ex.address))
		return false;
	/* Only now, since the supervisor pauses first and then counts holds. */
	if (port->board->is_paused) {
		port_let_go(port, peer);
		return false;
	}
	ex.request.id = ft_scramble(worker->random++) << 1;
	ex.request.member = port->index;
	ex.request.generation = port->seat->generation;
	begin(&ex, peer);
	if (ex.kind == READ || ex.kind == WRITE) {
		lend_memory(&ex);
	} else if (send_request(&ex)) {
		if (ex.kind == PULL)
			receive_burst(&ex);
		else if (await_answer(&ex))
			send_burst(&ex);
	}
	if (!ex.is_broken)
		port->seat->served_by |= 1U << peer;
	finish(&ex);
	return true;
}

static void serve(struct exchange *ex)
{
	begin(ex, ex->request.member);
	if (ex->kind == PUSH) {
		answer(ex);
		receive_burst(ex);
	} else if (ex->kind == PULL) {
		send_burst(ex);
	} else {
		access_burst(ex);
		answer(ex);
	}
	finish(ex);
}

bool exchange_serve(struct worker *worker)
{
	struct exchange ex = exchange_of(worker);
	const struct request *request = &ex.request;
	struct port *port = ex.port;
	int err;

	post_receive(&ex, &ex.request, sizeof(*request), REQUEST_TAG);
	err = batch_await(ex.batch);
	if (err == FI_ECANCELED && port->board->is_over)
		return false;
	ft_check("receiving a request", -err);
	if (ex.batch->operations[0].received != sizeof(*request) ||
	    request->member >= MEMBERS)
		ft_fail("member %u got a damaged request", port->index);

	/* A request can outlive its sender. */
	if (!port_hold(port, request->member, &ex.address))
		return true;
	if (port->board->seats[request->member].generation ==
	    request->generation)
		serve(&ex);
	else
		port_let_go(port, request->member);
	return true;
}
