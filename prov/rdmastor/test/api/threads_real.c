/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Threads and signals, which the simulated fabric cannot try. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "api/sizes.h"
#include "bed/atomic.h"
#include "bed/events.h"
#include "fi/objects.h"

#define THREADS 4
#define ROUNDS 50

static struct bed_node *a, *b;

/* Its counter is the context of its operations, which any thread may read. */
struct talker {
	pthread_t thread;
	uint64_t tag;
	char *out, *in;
	atomic_uint completions;
};

static void poll_cq(struct bed_node *node)
{
	struct fi_cq_tagged_entry entry;
	ssize_t count = fi_cq_read(node->cq, &entry, 1);

	cr_assert(count == 1 || count == -FI_EAGAIN);
	if (count == 1)
		atomic_fetch_add((atomic_uint *)entry.op_context, 1);
}

static void poll_both_cqs(void)
{
	poll_cq(a);
	poll_cq(b);
	world_idle();
}

static void *talk(void *arg)
{
	static const size_t lens[] = { EACH_KIND };
	struct talker *talker = arg;

	for (unsigned int round = 1; round <= ROUNDS; round++) {
		size_t len = lens[(round + talker->tag) % BED_COUNT(lens)];
		uint64_t id = talker->tag * ROUNDS + round;

		bed_fill(talker->out, len, id);
		cr_assert(!fi_tsend(a->ep, talker->out, len, NULL,
				    bed_addr(a, b), talker->tag,
				    &talker->completions));
		cr_assert(!fi_trecv(b->ep, talker->in, len, NULL,
				    FI_ADDR_UNSPEC, talker->tag, 0,
				    &talker->completions));
		WORLD_UNTIL(talker->completions == 2 * round, poll_both_cqs());
		bed_check(talker->in, len, id);
	}
	return NULL;
}

static struct bed_node *open_thread_safe(void)
{
	struct fi_info *hints = bed_hints();

	hints->domain_attr->threading = FI_THREAD_SAFE;
	return bed_open(.hints = hints);
}

BED_TEST(threads, several_share_an_endpoint_and_its_queue, 1)
{
	struct talker talkers[THREADS] = { 0 };

	a = open_thread_safe();
	b = open_thread_safe();
	/* The bed is not thread-safe, so it does its first-time work now. */
	bed_addr(a, b);
	for (size_t i = 0; i < THREADS; i++) {
		talkers[i].tag = i;
		talkers[i].out = bed_zeros(LARGE);
		talkers[i].in = bed_zeros(LARGE);
		cr_assert(!pthread_create(&talkers[i].thread, NULL, talk,
					  &talkers[i]));
	}
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(!pthread_join(talkers[i].thread, NULL));
}

static void *use_pools(void *arg)
{
	const struct fi_rdmastor_pool_ops *pools = bed_pools(a);
	uint64_t id = (uintptr_t)arg;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct iovec pieces[2];
		const struct fi_rdmastor_map_attr attr = {
			.size = sizeof(attr),
			.pieces = pieces,
			.piece_count = 2,
			.access = BED_REMOTE,
			.way = round % 2 ? FI_RDMASTOR_WAY_ALIAS :
					   FI_RDMASTOR_WAY_BOUNCE,
		};
		struct fi_rdmastor_mapping *mapping;
		struct fi_rdmastor_window *window;
		void *pages[2];

		BED_MUST(pools->alloc_pages(a->domain, pages, 2));
		for (size_t i = 0; i < 2; i++) {
			pieces[i] = (struct iovec){ pages[i], PAGE };
			bed_fill(pages[i], PAGE, id);
		}
		BED_MUST(pools->grant(a->domain, pages[0], PAGE, BED_REMOTE,
				      &window));
		BED_MUST(pools->revoke(window));
		BED_MUST(pools->map(a->domain, &attr, &mapping));
		BED_MUST(pools->release(mapping));
		for (size_t i = 0; i < 2; i++)
			bed_check(pages[i], PAGE, id);
		BED_MUST(pools->free_pages(a->domain, pages, 2));
	}
	return NULL;
}

BED_TEST(threads, several_share_the_pools, 1)
{
	struct fi_rdmastor_counters counters;
	pthread_t threads[THREADS];

	a = open_thread_safe();
	for (uintptr_t i = 0; i < THREADS; i++)
		cr_assert(!pthread_create(&threads[i], NULL, use_pools,
					  (void *)i));
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(!pthread_join(threads[i], NULL));
	counters = bed_counters(a);
	cr_assert_eq(counters.maps_aliased + counters.maps_bounced,
		     THREADS * ROUNDS);
	cr_assert(!counters.mappings_open && !counters.pages_allocated);
}

#define SLEEPERS 3

static void *sleep_until_signalled(void *cq)
{
	struct fi_cq_tagged_entry entry;

	return (void *)fi_cq_sread(cq, &entry, 1, NULL, -1);
}

/* Nothing in the API tells that a thread has begun to wait. */
static size_t count_sleepers(struct fid_cq *fid)
{
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid);
	size_t count;

	rs_lock(&cq->queue.wait.lock);
	count = cq->readers;
	rs_unlock(&cq->queue.wait.lock);
	return count;
}

BED_TEST(threads, one_signal_wakes_every_waiter, 1)
{
	struct bed_node *node = bed_open(.wait_obj = FI_WAIT_UNSPEC);
	pthread_t threads[SLEEPERS];
	void *result;

	for (size_t i = 0; i < SLEEPERS; i++)
		cr_assert(!pthread_create(&threads[i], NULL,
					  sleep_until_signalled, node->cq));
	WORLD_UNTIL(count_sleepers(node->cq) == SLEEPERS, world_sleep(1));
	cr_assert(!fi_cq_signal(node->cq));
	WORLD_UNTIL(!count_sleepers(node->cq), world_sleep(1));
	for (size_t i = 0; i < SLEEPERS; i++) {
		cr_assert(!pthread_join(threads[i], &result));
		cr_assert_eq((ssize_t)result, -FI_EAGAIN);
	}
}

#define ADDITIONS 40
#define ADDENDS 500

/* An initiator and a target, in domains that no other thread uses. */
struct adder {
	pthread_t thread;
	struct bed_node *from, *to;
	struct bed_atomic atomic;
};

static void *add_repeatedly(void *arg)
{
	struct adder *adder = arg;
	atomic_uint completions = 0;

	for (unsigned int round = 1; round <= ADDITIONS; round++) {
		cr_assert(!bed_try_atomic(adder->from, adder->to,
					  &adder->atomic, &completions));
		WORLD_UNTIL(completions == round,
			    (poll_cq(adder->to), poll_cq(adder->from),
			     world_idle()));
	}
	return NULL;
}

/* No processor adds one of these in a single step. */
BED_TEST(threads, atomics_through_several_domains_lose_no_update, 1)
{
	const size_t len = ADDENDS * sizeof(long double _Complex);
	long double _Complex *sums = bed_zeros(len), *ones = bed_zeros(len);
	struct adder adders[2];

	for (size_t i = 0; i < ADDENDS; i++)
		ones[i] = 1;
	for (struct adder *it = adders; it < adders + 2; it++) {
		it->from = bed_open_atomic();
		it->to = bed_open_atomic();
		bed_transfer(it->from, it->to, 0);
		it->atomic = (struct bed_atomic){
			.type = FI_LONG_DOUBLE_COMPLEX,
			.op = FI_SUM,
			.count = ADDENDS,
			.target = bed_register(it->to, sums, len, BED_REMOTE)
					  ->chunk,
			.operand = ones,
			.flags = FI_DELIVERY_COMPLETE,
		};
	}
	for (struct adder *it = adders; it < adders + 2; it++)
		cr_assert(
			!pthread_create(&it->thread, NULL, add_repeatedly, it));
	for (struct adder *it = adders; it < adders + 2; it++)
		cr_assert(!pthread_join(it->thread, NULL));
	for (size_t i = 0; i < ADDENDS; i++)
		cr_assert(sums[i] == 2 * ADDITIONS, "element %zu", i);
}

static void *wait_for_count(void *cntr)
{
	static atomic_uint threshold;

	return (void *)(intptr_t)fi_cntr_wait(cntr, ROUNDS * ++threshold,
					      WORLD_PATIENCE_MSEC);
}

BED_TEST(threads, each_waiter_on_a_counter_wakes_at_its_own_threshold, 1)
{
	pthread_t threads[SLEEPERS];
	struct fid_cntr *cntr;
	uint64_t start;
	void *result;

	a = open_thread_safe();
	cntr = bed_cntr(a, 0, FI_WAIT_UNSPEC);
	start = world_msec();
	for (size_t i = 0; i < SLEEPERS; i++)
		cr_assert(!pthread_create(&threads[i], NULL, wait_for_count,
					  cntr));
	for (size_t i = 0; i < SLEEPERS * ROUNDS; i++) {
		BED_MUST(fi_cntr_add(cntr, 1));
		world_sleep(i % 2);
	}
	for (size_t i = 0; i < SLEEPERS; i++) {
		cr_assert(!pthread_join(threads[i], &result));
		cr_assert_null(result);
	}
	cr_assert_lt(world_msec() - start, WORLD_PATIENCE_MSEC,
		     "a waiter slept until its time was up");
}

#define TURNS 600

static atomic_uint turns_seen;

static void *follow_count(void *cntr)
{
	struct pollfd watched = { .events = POLLIN };

	BED_MUST(fi_control(cntr, FI_GETWAIT, &watched.fd));
	for (uint64_t turn = 1; turn <= TURNS; turn++, turns_seen++)
		while (fi_cntr_read(cntr) < turn)
			if (bed_may_sleep(a, cntr))
				cr_assert_eq(poll(&watched, 1,
						  WORLD_PATIENCE_MSEC / 2),
					     1, "slept through turn %lu", turn);
	return NULL;
}

BED_TEST(threads, each_that_polls_a_counters_descriptor_sees_every_change, 1)
{
	pthread_t threads[SLEEPERS];
	struct fid_cntr *cntr;

	a = open_thread_safe();
	cntr = bed_cntr(a, 0, FI_WAIT_FD);
	for (size_t i = 0; i < SLEEPERS; i++)
		cr_assert(
			!pthread_create(&threads[i], NULL, follow_count, cntr));
	for (size_t turn = 1; turn <= TURNS; turn++) {
		BED_MUST(fi_cntr_add(cntr, 1));
		WORLD_UNTIL(turns_seen == turn * SLEEPERS, world_idle());
	}
	for (size_t i = 0; i < SLEEPERS; i++)
		cr_assert(!pthread_join(threads[i], NULL));
}

static atomic_uint signals_caught;

static void on_signal(int number)
{
	signals_caught++;
}

static void mask_signal(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	cr_assert(!pthread_sigmask(how, &set, NULL));
}

/* Without SA_RESTART. */
static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = on_signal };

	cr_assert(!sigaction(SIGUSR1, &action, NULL));
}

static atomic_bool storm_is_over;

static void *storm(void *victim)
{
	while (!storm_is_over) {
		pthread_kill(*(pthread_t *)victim, SIGUSR1);
		usleep(200);
	}
	return NULL;
}

static void in_storm(void (*body)(void))
{
	pthread_t self = pthread_self(), thread;

	catch_signals();
	cr_assert(!pthread_create(&thread, NULL, storm, &self));
	body();
	storm_is_over = true;
	cr_assert(!pthread_join(thread, NULL));
	cr_assert(signals_caught);
}

static void wait_in_each_way(void)
{
	const int patience = WORLD_PATIENCE_MSEC;
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };
	struct fi_cq_tagged_entry entry;
	uint32_t type;

	BED_MUST(fi_eq_open(a->fabric, &attr, &a->eq, NULL));
	cr_expect_eq(fi_cq_sread(a->cq, &entry, 1, NULL, patience), -FI_EINTR);
	cr_expect_eq(fi_eq_sread(a->eq, &type, &entry, sizeof(entry), patience,
				 0),
		     -FI_EINTR);
	cr_expect_eq(fi_wait(b->wait_set, patience), 0);
	cr_expect_eq(fi_cntr_wait(bed_cntr(a, 0, FI_WAIT_FD), 1, 100),
		     -FI_ETIMEDOUT);
	cr_expect_eq(fi_cntr_wait(bed_cntr(a, 0, FI_WAIT_NONE), 1, 100),
		     -FI_ETIMEDOUT);
}

BED_TEST(signals, a_caught_one_ends_each_wait_but_a_counters, 1)
{
	a = bed_open(.wait_obj = FI_WAIT_FD);
	b = bed_open(.wait_obj = FI_WAIT_SET);
	in_storm(wait_in_each_way);
}

static void live_a_life(enum fi_ep_type type)
{
	static const size_t lens[] = { EACH_KIND };
	struct bed_node *nodes[2];
	struct fi_rma_iov chunk;

	for (size_t i = 0; i < BED_COUNT(nodes); i++) {
		struct fi_info *hints = bed_hints_with(FI_ATOMIC);

		hints->ep_attr->type = type;
		nodes[i] = bed_open(.hints = hints, .leave_disabled = true);
	}
	bed_link(nodes[0], nodes[1], NULL);
	for (size_t i = 0; i < BED_COUNT(lens); i++)
		bed_transfer(nodes[i % 2], nodes[!(i % 2)], lens[i]);
	chunk = bed_register(nodes[1], bed_zeros(MIB), MIB, BED_REMOTE)->chunk;
	bed_wait(bed_write(nodes[0], nodes[1], &chunk, 1, 0, 1));
	bed_check_remote(nodes[0], nodes[1], &chunk, 1, 1);
	bed_wait(bed_add(nodes[0], nodes[1], BED_FETCH, chunk, 1));
	bed_close(nodes[0]);
	bed_close(nodes[1]);
}

static void live_several_lives(void)
{
	bed_capture_stderr();
	for (int i = 0; i < 2; i++) {
		live_a_life(FI_EP_RDM);
		live_a_life(FI_EP_MSG);
	}
	cr_assert_str_empty(bed_captured_stderr());
}

BED_TEST(signals, a_storm_fails_no_other_call, 1)
{
	in_storm(live_several_lives);
}

/* The kernel gives a process's signal to any thread that does not block it. */
BED_TEST(signals, the_providers_threads_take_none, 1)
{
	catch_signals();
	a = bed_open();
	b = bed_open();
	bed_transfer(a, b, LARGE);
	mask_signal(SIG_BLOCK);
	cr_assert(!kill(getpid(), SIGUSR1));
	bed_transfer(b, a, LARGE);
	cr_assert_eq(signals_caught, 0);
	mask_signal(SIG_UNBLOCK);
	cr_assert_eq(signals_caught, 1);
}
