/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Floods that are too long for an emulated device. */
#include <string.h>

#include "progress/rig.h"

/* As the manual states it. */
#define CQ_LIMIT ((size_t)65536)
/* How long -FI_EAGAIN must last to be more than a wait for credits. */
#define HELD_MSEC 2000

static struct bed_node *home, *peer;
static struct fi_rma_iov chunk;

BED_TEST(floods, by_default_a_receive_is_reached_behind_any_amount, 1)
{
	const void *bytes = bed_zeros(INJECT_SIZE);
	struct bed_op *last;

	home = rig_open();
	peer = rig_open();
	last = bed_recv(home, 8, 2);
	for (size_t sent = 0; sent < 280 * MIB; sent += INJECT_SIZE)
		BED_POST(fi_tinject(peer->ep, bytes, INJECT_SIZE,
				    bed_addr(peer, home), 1));
	bed_send(peer, home, 8, 2, 2);
	bed_received(last, 8, 2);
}

static ssize_t write_data(uint64_t number)
{
	return fi_inject_writedata(peer->ep, "", 0, number,
				   bed_addr(peer, home), chunk.addr, chunk.key);
}

static ssize_t send_nothing(uint64_t number)
{
	return fi_injectdata(peer->ep, "", 0, number, bed_addr(peer, home));
}

/* Returns how many were accepted while nobody read home's queue. */
static size_t flood_until_held(ssize_t (*post)(uint64_t number), size_t limit)
{
	uint64_t accepted_at = world_msec();
	size_t count = 0;

	home->away = true;
	while (world_msec() < accepted_at + HELD_MSEC) {
		if (post(count)) {
			bed_poll();
		} else {
			cr_assert_lt(++count, limit + CQ_LIMIT,
				     "it is not held");
			accepted_at = world_msec();
		}
	}
	cr_assert_gt(count, limit);
	return count;
}

static void expect_in_order(size_t count)
{
	struct fi_cq_tagged_entry entry;

	for (size_t i = 0; i < count; i++) {
		BED_UNTIL(fi_cq_read(home->cq, &entry, 1) == 1);
		cr_assert_eq(entry.data, i);
	}
}

static void flood_with_cq_data(size_t cq_size, size_t limit)
{
	home = bed_open(.hints = bed_rma_hints(), .cq_size = cq_size);
	peer = rig_open();
	chunk = bed_register(home, bed_zeros(8), 8, BED_REMOTE)->chunk;
	expect_in_order(flood_until_held(write_data, limit));
}

BED_TEST(floods, cq_data_waits_for_the_queue_to_be_read, 1)
{
	flood_with_cq_data(100, CQ_LIMIT);
}

BED_TEST(floods, cq_data_may_fill_the_size_that_was_asked_for, 1)
{
	flood_with_cq_data(2 * CQ_LIMIT, 2 * CQ_LIMIT);
}

BED_TEST(floods, empty_messages_wait_for_the_queue_to_be_read, 1)
{
	struct iovec room = { bed_zeros(KIB), KIB };
	const struct fi_msg msg = { .msg_iov = &room,
				    .iov_count = 1,
				    .addr = FI_ADDR_UNSPEC };

	home = bed_open(.hints = bed_hints_with(FI_MULTI_RECV));
	peer = rig_open();
	BED_MUST(fi_recvmsg(home->ep, &msg, FI_MULTI_RECV | FI_COMPLETION));
	expect_in_order(flood_until_held(send_nothing, CQ_LIMIT));
}

/* @count writes, and then a message. */
static ssize_t post_next(size_t posted, size_t count)
{
	return posted < count ?
		       write_data(posted) :
		       fi_tinject(peer->ep, "", 0, bed_addr(peer, home), 1);
}

/* Waits for the last of them, without reading their CQ. */
static bool counter_is_reached(size_t count)
{
	struct fi_cntr_attr attr = { 0 };
	struct fid_cntr *cntr;
	struct bed_op *last;
	uint64_t started_at = world_msec();
	size_t posted = 0;

	home = bed_open(.hints = bed_rma_hints(), .leave_disabled = true);
	BED_MUST(fi_cntr_open(home->domain, &attr, &cntr, NULL));
	bed_keep(home, &cntr->fid);
	BED_MUST(fi_ep_bind(home->ep, &cntr->fid, FI_RECV));
	bed_enable(home);
	peer = rig_open();
	chunk = bed_register(home, bed_zeros(8), 8, BED_REMOTE)->chunk;
	last = bed_recv(home, 0, 1);
	home->away = true;

	while (!fi_cntr_read(cntr) && !fi_cntr_readerr(cntr)) {
		if (posted <= count && !post_next(posted, count))
			posted++;
		else
			bed_poll();
		cr_assert_lt(world_msec(), started_at + 60000, "it hangs");
	}
	home->away = false;
	return !bed_result(last);
}

BED_TEST(floods, by_default_a_wait_ends_behind_any_amount_of_cq_data, 1)
{
	cr_assert(counter_is_reached(3 * CQ_LIMIT));
}

BED_TEST(floods, a_wait_behind_cq_data_fails_at_the_limit, 1)
{
	bed_set("UNEXPECTED_LIMIT", "1m");
	bed_set("PEER_TIMEOUT", "3s");
	bed_capture_stderr();
	cr_assert_not(counter_is_reached(3 * CQ_LIMIT));
	cr_assert(
		strstr(bed_captured_stderr(), "FI_RDMASTOR_UNEXPECTED_LIMIT"));
	BED_UNTIL(!rig_room(peer, home).unfinished);
}

BED_TEST(floods, a_peer_with_nothing_more_to_send_fails_no_receive, 4)
{
	struct bed_op *open;

	bed_set("UNEXPECTED_LIMIT", "0");
	bed_set("PEER_TIMEOUT", "1s");
	home = rig_open();
	peer = rig_open();
	open = bed_recv(home, 8, 2);
	/* The second takes it past its share of 64 KiB. */
	for (int i = 0; i < 2; i++)
		bed_wait(bed_send(peer, home, 40 * KIB, 1, 1));
	bed_poll_for(3000);
	cr_assert_not(open->done);

	bed_send(peer, home, 8, 2, 2);
	cr_assert_eq(bed_result(open), FI_ENOMEM);
}
