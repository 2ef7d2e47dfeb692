/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * FI_THREAD_SAFE lets threads work at once. One thread is held inside a device
 * call, through ibv_context.ops, until another has finished its work. If that
 * needs a lock of the first, the hold runs out instead.
 */
#include <infiniband/verbs.h>

#include "faults/crew.h"

#define LONGEST_HOLD_MSEC 20000

static struct ibv_context_ops real_ops;
static _Thread_local bool hold_at_post, hold_at_poll;
static atomic_bool held, released;

static void hold_if(bool *wanted)
{
	uint64_t limit = world_msec() + LONGEST_HOLD_MSEC;

	if (!*wanted)
		return;
	*wanted = false;
	held = true;
	while (!released && world_msec() < limit)
		world_sleep(5);
	held = false;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first,
		     struct ibv_send_wr **bad)
{
	hold_if(&hold_at_post);
	return real_ops.post_send(qp, first, bad);
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wcs)
{
	hold_if(&hold_at_poll);
	return real_ops.poll_cq(cq, count, wcs);
}

static bool watching;

struct ibv_context *__real_ibv_open_device(struct ibv_device *device);

struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = __real_ibv_open_device(device);

	if (context && watching) {
		real_ops = context->ops;
		context->ops.post_send = post_send;
		context->ops.poll_cq = poll_cq;
	}
	return context;
}

/* Both start in one domain, each at an endpoint of its own. */
static struct route first, second;

static void open_routes(bool shares_cq)
{
	struct bed_node *a, *b;

	world_need_verbs("it holds a thread within a verb");
	watching = true;
	a = crew_open_node(FI_THREAD_SAFE, FI_PROGRESS_MANUAL);
	watching = false;
	b = crew_open_node(FI_THREAD_SAFE, FI_PROGRESS_MANUAL);
	first = route_open(station_of(a), station_of(b), 1);
	second = route_open(station_open(a, shares_cq), station_of(b), 2);
	route_message(&first, 8);
	route_message(&second, 8);
}

static void work_on_the_second_and_release(pthread_t thread)
{
	struct route back = route_open(second.to, second.from, 3);

	route_mix(&second, 1);
	route_mix(&back, 1);
	cr_assert(held, "the work had to wait for the thread that was held");
	released = true;
	crew_join(thread);
	station_close(&second.from);
}

/* A receive for a message that has arrived ends as it is posted. */
static void queue_a_completion(struct job *recv, void *buf)
{
	struct route early = route_open(first.to, first.from, 4), late = early;
	struct job send = { 0 };

	late.tag++;
	route_send(&early, bed_pattern(8, 1), 8, &send);
	route_await(&early, &send);
	route_message(&late, 8);
	route_recv(&early, buf, 8, recv);
}

static void *send_and_be_held(void *send)
{
	hold_at_post = true;
	route_send(&first, NULL, 0, send);
	return NULL;
}

static void work_beside_a_post(bool shares_cq)
{
	struct job queued = { 0 }, send = { 0 };
	void *buf = bed_zeros(8);
	pthread_t thread;

	open_routes(shares_cq);
	queue_a_completion(&queued, buf);
	thread = crew_start(send_and_be_held, &send);
	WORLD_UNTIL(held, world_sleep(1));

	crew_reap(first.from.cq);
	cr_assert(queued.done && !send.done);
	bed_check(buf, 8, 1);
	/* With the queue empty, a read would go on to poll the endpoint. */
	crew_reap(first.from.cq);
	work_on_the_second_and_release(thread);
	route_await(&first, &send);
}

BED_TEST(races, a_post_holds_up_no_other_endpoint, 1)
{
	work_beside_a_post(false);
}

BED_TEST(races, a_post_holds_up_no_endpoint_on_the_same_queue, 1)
{
	work_beside_a_post(true);
}

static void *poll_and_be_held(void *unused)
{
	hold_at_poll = true;
	WORLD_UNTIL(!hold_at_poll, crew_reap(first.from.cq));
	return NULL;
}

BED_TEST(races, a_poll_holds_up_no_other_endpoint, 1)
{
	pthread_t thread;

	open_routes(false);
	thread = crew_start(poll_and_be_held, NULL);
	WORLD_UNTIL(held, world_sleep(1));
	work_on_the_second_and_release(thread);
}
