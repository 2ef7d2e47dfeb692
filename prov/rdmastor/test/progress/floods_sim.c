/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Floods that are too long for an emulated device. */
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
