/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Wait sets and poll sets. */
#include "api/sizes.h"
#include "bed/events.h"

static struct bed_node *a, *b;
static struct fid_cntr *cntr;

/* Receives complete on the queue if asked to, and on the counter always. */
static void open_pair(enum fi_wait_obj wait_obj)
{
	a = bed_open(.wait_obj = wait_obj, .leave_disabled = true,
		     .bind_flags = FI_SELECTIVE_COMPLETION);
	cntr = bed_cntr(a, FI_RECV, wait_obj);
	bed_enable(a);
	b = bed_open();
}

/* Only a's counter will tell of it. */
static void start_quiet_transfer(void)
{
	bed_recv(a, LARGE, 1);
	bed_send(b, a, LARGE, 1, 1);
}

/* Only a's queue will tell of it. */
static struct bed_op *start_reported_send(void)
{
	return bed_send_flagged(a, b, 8, 1, FI_COMPLETION);
}

static void rest(void)
{
	WORLD_UNTIL((fi_cntr_read(cntr), bed_may_sleep(a, &a->wait_set->fid)),
		    bed_poll());
	cr_assert_not(bed_wakes(&a->wait_set->fid, 10));
}

static void wake_by_each_member(bool (*wakes)(void))
{
	const struct fi_eq_entry event = { .data = 1 };
	uint64_t before = fi_cntr_read(cntr);
	struct fi_eq_entry read;
	struct bed_op *send;

	rest();
	start_quiet_transfer();
	cr_assert(wakes());
	cr_assert_eq(fi_cntr_read(cntr), before + 1);

	rest();
	send = start_reported_send();
	cr_assert(wakes());
	cr_assert_not(bed_may_sleep(a, &a->wait_set->fid));
	bed_poll();
	cr_assert(send->done);

	rest();
	cr_assert_eq(fi_eq_write(a->eq, FI_NOTIFY, &event, sizeof(event), 0),
		     sizeof(event));
	cr_assert(wakes());
	bed_await_event(a, FI_NOTIFY, &read, sizeof(read));
}

static bool wakes_from_wait(void)
{
	return !fi_wait(a->wait_set, WORLD_PATIENCE_MSEC);
}

static bool wakes_from_descriptor(void)
{
	return bed_wakes(&a->wait_set->fid, WORLD_PATIENCE_MSEC);
}

BED_TEST(sets, a_wait_set_wakes_for_a_queue_a_counter_or_an_event, 12)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_SET, .flags = FI_WRITE };
	uint64_t start;

	open_pair(FI_WAIT_SET);
	attr.wait_set = a->wait_set;
	BED_MUST(fi_eq_open(a->fabric, &attr, &a->eq, NULL));
	wake_by_each_member(wakes_from_wait);
	wake_by_each_member(wakes_from_descriptor);

	rest();
	start = world_msec();
	cr_assert_eq(fi_wait(a->wait_set, 30), -FI_ETIMEDOUT);
	cr_assert_geq(world_msec() - start, 30);
	cr_assert_eq(fi_close(&a->wait_set->fid), -FI_EBUSY);
	BED_MUST(fi_close(&a->eq->fid));
	a->eq = NULL;
	cr_assert_eq(fi_wait(a->wait_set, 0), -FI_ETIMEDOUT);
}

/* Returns how many members it named, which must include @member if any. */
static int poll_once(struct fid_poll *set, const struct fid *member)
{
	void *contexts[3] = { NULL };
	int count = fi_poll(set, contexts, 3);

	cr_assert(count >= 0 && count <= 2, "fi_poll: %d", count);
	cr_assert(!count || (member && contexts[0] == member->context));
	return count;
}

BED_TEST(sets, a_poll_set_makes_progress_and_names_what_has_changed, 12)
{
	struct fi_poll_attr attr = { 0 };
	struct fid_poll *set;
	struct bed_op *send;
	void *contexts[2] = { NULL };

	open_pair(FI_WAIT_NONE);
	BED_MUST(fi_poll_open(a->domain, &attr, &set));
	cr_assert_eq(poll_once(set, NULL), 0);
	BED_MUST(fi_poll_add(set, &a->cq->fid, 0));
	BED_MUST(fi_poll_add(set, &cntr->fid, 0));
	cr_expect_eq(fi_poll_add(set, &a->av->fid, 0), -FI_EINVAL);
	cr_expect_eq(fi_close(&set->fid), -FI_EBUSY);
	cr_assert_eq(poll_once(set, NULL), 0);

	a->away = true;
	start_quiet_transfer();
	BED_UNTIL(poll_once(set, &cntr->fid));
	cr_assert_eq(poll_once(set, NULL), 0);
	cr_assert_eq(fi_cntr_read(cntr), 1);

	/* A queue is named for as long as it holds something. */
	send = start_reported_send();
	BED_UNTIL(poll_once(set, &a->cq->fid));
	cr_assert_eq(poll_once(set, &a->cq->fid), 1);

	/* What finds no room in one call is still there for the next. */
	BED_MUST(fi_cancel(&a->ep->fid, bed_recv(a, 8, 9)));
	cr_assert_eq(fi_poll(set, contexts, 1), 1);
	cr_assert_null(contexts[1]);
	cr_assert_eq(fi_poll(set, contexts + 1, 0), 0);
	if (contexts[0] != cntr->fid.context)
		cr_assert_eq(fi_poll(set, contexts, 2), 2);

	BED_MUST(fi_poll_del(set, &a->cq->fid, 0));
	cr_assert_eq(poll_once(set, NULL), 0);
	BED_MUST(fi_poll_del(set, &cntr->fid, 0));
	BED_MUST(fi_close(&set->fid));
	a->away = false;
	bed_wait(send);
}

BED_TEST(sets, a_member_of_a_poll_set_cannot_be_closed, 1)
{
	struct fi_poll_attr attr = { 0 };
	struct fid_poll *set;

	a = bed_open(.leave_disabled = true);
	cntr = bed_cntr(a, 0, FI_WAIT_NONE);
	BED_MUST(fi_poll_open(a->domain, &attr, &set));
	bed_keep(a, &set->fid);
	for (int i = 0; i < 2; i++) {
		struct fid *member = i ? &cntr->fid : &a->cq->fid;

		BED_MUST(fi_poll_add(set, member, 0));
		cr_assert_eq(fi_close(member), -FI_EBUSY);
		BED_MUST(fi_poll_del(set, member, 0));
	}
}
