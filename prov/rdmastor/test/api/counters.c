/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Counters of an endpoint's own operations, and waiting for them. */
#include <pthread.h>

#include "api/sizes.h"
#include "bed/atomic.h"
#include "bed/events.h"

#define OWN_EVENTS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)

static struct bed_node *a, *b;
static struct fi_rma_iov chunk;
static char *memory;

static struct {
	uint64_t event;
	struct fid_cntr *cntr;
	uint64_t successes, errors;
} tallies[] = { { .event = FI_SEND },
		{ .event = FI_RECV },
		{ .event = FI_READ },
		{ .event = FI_WRITE } };

/* Leaves a disabled. */
static void open_pair(uint64_t bind_flags)
{
	struct fi_info *hints = bed_hints_with(FI_ATOMIC);

	a = bed_open(.hints = bed_hints_with(FI_ATOMIC), .leave_disabled = true,
		     .bind_flags = bind_flags);
	/* It has to answer while the test waits on a. */
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	b = bed_open(.hints = hints);
	memory = bed_zeros(MIB);
	chunk = bed_register(b, memory, MIB, BED_REMOTE)->chunk;
}

static void open_tallied_pair(uint64_t bind_flags)
{
	open_pair(bind_flags);
	for (size_t i = 0; i < BED_COUNT(tallies); i++) {
		tallies[i].cntr = bed_cntr(a, tallies[i].event, FI_WAIT_NONE);
		tallies[i].successes = tallies[i].errors = 0;
	}
	bed_enable(a);
}

/* The counter of @event must gain this much, and the others nothing. */
static void expect(uint64_t event, uint64_t successes, uint64_t errors)
{
	for (size_t i = 0; i < BED_COUNT(tallies); i++) {
		if (tallies[i].event != event)
			continue;
		tallies[i].successes += successes;
		tallies[i].errors += errors;
		bed_await_count(tallies[i].cntr, tallies[i].successes,
				tallies[i].errors);
	}
	for (size_t i = 0; i < BED_COUNT(tallies); i++)
		bed_await_count(tallies[i].cntr, tallies[i].successes,
				tallies[i].errors);
}

static void count_each_kind(size_t len)
{
	const struct fi_rma_iov range = { chunk.addr, len, chunk.key };
	struct bed_op *op = bed_recv(b, len, 1);

	bed_send(a, b, len, 1, 1);
	expect(FI_SEND, 1, 0);
	bed_received(op, len, 1);

	op = bed_recv_untagged(a, len);
	bed_send_untagged(b, a, len, 2);
	expect(FI_RECV, 1, 0);
	bed_check(op->buf, len, 2);

	bed_write(a, b, &range, 1, FI_DELIVERY_COMPLETE, 3);
	expect(FI_WRITE, 1, 0);
	op = bed_read(a, b, &range, 1, 0);
	expect(FI_READ, 1, 0);
	bed_check(op->buf, len, 3);
}

static void count_atomics_and_injects(void)
{
	fi_addr_t to = bed_addr(a, b);

	bed_add(a, b, BED_BASE, chunk, 1);
	expect(FI_WRITE, 1, 0);
	bed_add(a, b, BED_FETCH, chunk, 1);
	expect(FI_READ, 1, 0);
	bed_add(a, b, BED_COMPARE, chunk, 1);
	expect(FI_READ, 1, 0);

	for (int i = 0; i < 50; i++) {
		BED_POST(fi_inject(a->ep, memory, 8, to));
		BED_POST(fi_tinjectdata(a->ep, memory, 8, 1, to, 2));
	}
	expect(FI_SEND, 100, 0);
	bed_send_flagged(a, b, 8, 2, FI_INJECT_COMPLETE | FI_COMPLETION);
	bed_send_flagged(a, b, 8, 2, FI_DELIVERY_COMPLETE);
	expect(FI_SEND, 2, 0);
	BED_POST(fi_inject_write(a->ep, memory, 8, to, chunk.addr, chunk.key));
	BED_POST(fi_inject_writedata(a->ep, memory, 8, 1, to, chunk.addr,
				     chunk.key));
	BED_POST(fi_inject_atomic(a->ep, memory, 1, to, chunk.addr, chunk.key,
				  FI_UINT64, FI_SUM));
	expect(FI_WRITE, 3, 0);
}

BED_TEST(counters, each_operation_counts_once_with_or_without_an_entry, 6)
{
	for (int selective = 0; selective < 2; selective++) {
		open_tallied_pair(selective ? FI_SELECTIVE_COMPLETION : 0);
		WITH_SIZES(count_each_kind, EACH_KIND, MIB);
		count_atomics_and_injects();
		bed_poll_for(20);
		expect(0, 0, 0);
	}
}

BED_TEST(counters, errors_count_apart_and_still_reach_the_queue, 6)
{
	struct fi_rma_iov wrong;
	struct bed_op *op;

	open_tallied_pair(0);
	op = bed_recv(a, 1, 1);
	bed_send(b, a, 2, 1, 1);
	expect(FI_RECV, 0, 1);
	cr_assert_eq(bed_result(op), FI_ETRUNC);
	op = bed_recv(a, 1, 1);
	BED_MUST(fi_cancel(&a->ep->fid, op));
	expect(FI_RECV, 0, 1);

	wrong = (struct fi_rma_iov){ chunk.addr, 8, chunk.key ^ 1 };
	bed_refused(bed_add(a, b, BED_BASE, wrong, 1));
	expect(FI_WRITE, 0, 1);
	bed_refused(bed_add(a, b, BED_FETCH, wrong, 1));
	expect(FI_READ, 0, 1);
	world_expect_access_errors();
	bed_refused(bed_read(a, b, &wrong, 1, 0));
	expect(FI_READ, 0, 1);
	bed_refused(bed_write(a, b, &wrong, 1, 0, 1));
	expect(FI_WRITE, 0, 1);

	bed_send(a, b, LARGE, 1, 1);
	bed_await_unexpected(b, 1);
	bed_close(b);
	expect(FI_SEND, 0, 1);
}

BED_TEST(counters, values_may_be_set_and_bad_calls_are_refused, 1)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_MUTEX_COND };
	struct fid_cntr *cntr, *other;

	open_pair(0);
	cntr = bed_cntr(a, FI_SEND, FI_WAIT_NONE);
	bed_await_count(cntr, 0, 0);
	BED_MUST(fi_cntr_add(cntr, UINT64_C(1) << 40));
	BED_MUST(fi_cntr_adderr(cntr, 3));
	BED_MUST(fi_cntr_adderr(cntr, 4));
	bed_await_count(cntr, UINT64_C(1) << 40, 7);
	BED_MUST(fi_cntr_set(cntr, 10));
	BED_MUST(fi_cntr_seterr(cntr, 1));

	cr_expect_eq(fi_cntr_open(a->domain, &attr, &other, NULL), -FI_ENOSYS);
	attr = (struct fi_cntr_attr){ .flags = FI_MORE };
	cr_expect_lt(fi_cntr_open(a->domain, &attr, &other, NULL), 0);
	attr = (struct fi_cntr_attr){ .wait_obj = FI_WAIT_SET };
	cr_expect_eq(fi_cntr_open(a->domain, &attr, &other, NULL), -FI_EINVAL);
	other = bed_cntr(a, 0, FI_WAIT_NONE);
	cr_expect_eq(fi_ep_bind(a->ep, &other->fid, FI_SEND | FI_RECV),
		     -FI_EINVAL);
	cr_expect_eq(fi_ep_bind(a->ep, &other->fid, FI_PEEK), -FI_EBADFLAGS);
	cr_expect_eq(fi_ep_bind(a->ep, &bed_cntr(b, 0, FI_WAIT_NONE)->fid,
				FI_READ),
		     -FI_EINVAL);
	bed_enable(a);
	cr_expect_eq(fi_ep_bind(a->ep, &other->fid, FI_SEND | FI_RECV),
		     -FI_EINVAL);
	cr_expect_eq(fi_close(&cntr->fid), -FI_EBUSY);

	bed_transfer(a, b, 8);
	bed_transfer(b, a, 8);
	bed_await_count(cntr, 11, 1);
	bed_await_count(other, 0, 0);
}

static struct fid_cntr *open_waiter(enum fi_wait_obj wait_obj)
{
	struct fid_cntr *cntr;

	open_pair(0);
	cntr = bed_cntr(a, OWN_EVENTS, wait_obj);
	bed_enable(a);
	return cntr;
}

static void wait_for_threshold(enum fi_wait_obj wait_obj)
{
	struct fid_cntr *cntr = open_waiter(wait_obj);
	uint64_t start = world_msec();
	struct bed_op *recv;

	BED_MUST(fi_cntr_wait(cntr, 0, -1));
	cr_assert_eq(fi_cntr_wait(cntr, 1, 0), -FI_ETIMEDOUT);
	cr_assert_eq(fi_cntr_wait(cntr, 1, 30), -FI_ETIMEDOUT);
	cr_assert_geq(world_msec() - start, 30);

	recv = bed_recv(a, LARGE, 1);
	bed_send(b, a, LARGE, 1, 1);
	for (int i = 0; i < 20; i++)
		bed_write(a, b,
			  &(struct fi_rma_iov){ chunk.addr, 8, chunk.key }, 1,
			  0, 1);
	BED_MUST(fi_cntr_wait(cntr, 21, WORLD_PATIENCE_MSEC));
	cr_assert_eq(fi_cntr_read(cntr), 21);
	bed_check(recv->buf, LARGE, 1);

	/* An error ends the wait that it comes in, and no later one. */
	bed_add(a, b, BED_FETCH,
		(struct fi_rma_iov){ chunk.addr, 8, chunk.key ^ 1 }, 1);
	cr_assert_eq(fi_cntr_wait(cntr, 22, WORLD_PATIENCE_MSEC), -FI_EAVAIL);
	bed_await_count(cntr, 21, 1);
	cr_assert_eq(fi_cntr_wait(cntr, 22, 10), -FI_ETIMEDOUT);

	/* So does one that came just before the wait. */
	BED_MUST(fi_cancel(&a->ep->fid, bed_recv(a, 8, 2)));
	cr_assert_eq(fi_cntr_wait(cntr, 22, 10), -FI_EAVAIL);
	cr_assert_eq(fi_cntr_wait(cntr, 22, 10), -FI_ETIMEDOUT);
}

BED_TEST(counters, a_wait_ends_by_threshold_time_or_error, 6)
{
	wait_for_threshold(FI_WAIT_UNSPEC);
	wait_for_threshold(FI_WAIT_FD);
	wait_for_threshold(FI_WAIT_YIELD);
}

static void settle(struct fid_cntr *cntr)
{
	WORLD_UNTIL((fi_cntr_read(cntr), fi_cntr_readerr(cntr),
		     bed_may_sleep(a, &cntr->fid)),
		    world_idle());
	cr_assert_not(bed_wakes(&cntr->fid, 10));
}

BED_TEST(counters, the_descriptor_tells_of_each_change_and_then_rests, 6)
{
	struct fid_cntr *cntr = open_waiter(FI_WAIT_FD);
	enum fi_wait_obj kind;
	struct bed_op *recv;

	BED_MUST(fi_control(&cntr->fid, FI_GETWAITOBJ, &kind));
	cr_assert_eq(kind, FI_WAIT_FD);
	bed_recv(a, LARGE, 1);
	settle(cntr);
	bed_send(b, a, LARGE, 1, 1);
	cr_assert(bed_wakes(&cntr->fid, WORLD_PATIENCE_MSEC));
	cr_assert_eq(fi_cntr_read(cntr), 1);

	recv = bed_recv(a, 8, 1);
	settle(cntr);
	BED_MUST(fi_cancel(&a->ep->fid, recv));
	cr_assert(bed_wakes(&cntr->fid, 0));
	settle(cntr);
	BED_MUST(fi_cntr_add(cntr, 1));
	cr_assert(bed_wakes(&cntr->fid, 0));

	/* A change between the read and fi_trywait() must not be slept on. */
	settle(cntr);
	bed_transfer(b, a, 8);
	cr_assert(!bed_may_sleep(a, &cntr->fid) || bed_wakes(&cntr->fid, 0));
}

BED_TEST(counters, an_endpoint_may_have_counters_and_no_queue, 6)
{
	struct fid_cntr *cntr;
	struct bed_op *recv;

	open_pair(0);
	BED_MUST(fi_close(&a->cq->fid));
	a->cq = NULL;
	cntr = bed_cntr(a, OWN_EVENTS, FI_WAIT_NONE);
	bed_enable(a);

	recv = bed_recv(a, LARGE, 1);
	bed_send(b, a, LARGE, 1, 1);
	bed_await_count(cntr, 1, 0);
	bed_check(recv->buf, LARGE, 1);
	bed_send(a, b, 8, 1, 2);
	bed_add(a, b, BED_FETCH, chunk, 1);
	bed_read(a, b, &chunk, 1, 0);
	bed_await_count(cntr, 4, 0);
	bed_received(bed_recv(b, 8, 1), 8, 2);
	BED_MUST(fi_cancel(&a->ep->fid, bed_recv(a, 8, 1)));
	bed_await_count(cntr, 4, 1);
}

BED_TEST(counters, one_bound_after_enabling_counts_what_ends_from_then_on, 6)
{
	struct fid_cntr *cntr;
	struct bed_op *recv;

	open_pair(0);
	bed_enable(a);
	bed_transfer(a, b, 8);
	recv = bed_recv(a, LARGE, 1);
	bed_send(a, b, LARGE, 2, 2);
	bed_await_unexpected(b, 2);

	cntr = bed_cntr(a, OWN_EVENTS, FI_WAIT_FD);
	BED_MUST(fi_enable(a->ep));
	cr_expect_eq(fi_close(&cntr->fid), -FI_EBUSY);
	bed_await_count(cntr, 0, 0);
	bed_recv(b, LARGE, 2);
	bed_send(b, a, LARGE, 1, 1);
	bed_add(a, b, BED_BASE, chunk, 1);
	BED_MUST(fi_cntr_wait(cntr, 3, WORLD_PATIENCE_MSEC));
	bed_check(recv->buf, LARGE, 1);
	bed_await_count(cntr, 3, 0);
}

static struct fid_cntr *shared;

/* The caller waits for it, so the simulated fabric still has one thread. */
static void in_other_thread(void *(*run)(void *), void *arg)
{
	pthread_t thread;

	cr_assert(!pthread_create(&thread, NULL, run, arg));
	cr_assert(!pthread_join(thread, NULL));
}

static void *read_and_prepare_to_sleep(void *fid)
{
	WORLD_UNTIL((fi_cntr_read(shared), bed_may_sleep(a, fid)),
		    world_idle());
	return NULL;
}

static void *wait_briefly(void *fid)
{
	cr_assert_eq(fi_cntr_wait(shared, UINT64_MAX, 30), -FI_ETIMEDOUT);
	return NULL;
}

/* Returns what to sleep on. */
static struct fid *open_shared(enum fi_wait_obj wait_obj)
{
	a = bed_open(.wait_obj = wait_obj);
	shared = bed_cntr(a, 0, wait_obj);
	return a->wait_set ? &a->wait_set->fid : &shared->fid;
}

static void change_before_trywait(enum fi_wait_obj wait_obj)
{
	struct fid *fid = open_shared(wait_obj);

	cr_assert_eq(fi_cntr_read(shared), 0);
	BED_MUST(fi_cntr_add(shared, 1));
	in_other_thread(read_and_prepare_to_sleep, fid);
	cr_assert_not(bed_may_sleep(a, fid));
	cr_assert(bed_may_sleep(a, fid));
}

BED_TEST(counters, trywait_tells_each_thread_of_a_change_once, 1)
{
	change_before_trywait(FI_WAIT_FD);
	change_before_trywait(FI_WAIT_SET);
}

static void change_after_trywait(enum fi_wait_obj wait_obj,
				 void *(*other)(void *))
{
	struct fid *fid = open_shared(wait_obj);

	cr_assert(bed_may_sleep(a, fid));
	BED_MUST(fi_cntr_add(shared, 1));
	in_other_thread(other, fid);
	cr_assert(bed_wakes(fid, WORLD_PATIENCE_MSEC));
}

BED_TEST(counters, no_thread_takes_the_wake_up_of_one_that_is_slow_to_poll, 1)
{
	change_after_trywait(FI_WAIT_FD, read_and_prepare_to_sleep);
	change_after_trywait(FI_WAIT_FD, wait_briefly);
	change_after_trywait(FI_WAIT_SET, read_and_prepare_to_sleep);
}

BED_TEST(counters, a_waiter_that_never_returns_leaves_the_other_its_sleep, 1)
{
	struct fid *fid = open_shared(FI_WAIT_FD);
	size_t wakes = 0;

	in_other_thread(read_and_prepare_to_sleep, fid);
	BED_MUST(fi_cntr_add(shared, 1));
	do {
		read_and_prepare_to_sleep(fid);
		cr_assert_lt(wakes++, 10);
	} while (bed_wakes(fid, 300));
}

static void *expect_ready_once(void *set)
{
	void *context;

	cr_assert_eq(fi_poll(set, &context, 1), 1);
	cr_assert_eq(fi_poll(set, &context, 1), 0);
	return NULL;
}

BED_TEST(counters, a_poll_set_tells_each_thread_of_a_change_once, 1)
{
	struct fid *fid = open_shared(FI_WAIT_NONE);
	struct fi_poll_attr attr = { 0 };
	struct fid_poll *set;

	BED_MUST(fi_poll_open(a->domain, &attr, &set));
	bed_keep(a, &set->fid);
	BED_MUST(fi_poll_add(set, fid, 0));
	BED_MUST(fi_cntr_add(shared, 1));
	in_other_thread(expect_ready_once, set);
	expect_ready_once(set);
	BED_MUST(fi_poll_del(set, fid, 0));
}
