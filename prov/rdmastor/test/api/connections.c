/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Connecting, peers that make no calls or are not there, and closing. */
#include <string.h>

#include "api/sizes.h"

/* Allows for an emulated machine that is busy with other things. */
#define SLACK_MSEC 4000

static void send_all_to_all(struct bed_node **nodes, size_t count)
{
	enum {
		EACH = 3
	};
	struct bed_op **sends =
		bed_zeros(count * count * EACH * sizeof(struct bed_op *));
	size_t sent = 0;

	for (size_t i = 0; i < EACH; i++)
		for (size_t from = 0; from < count; from++)
			for (size_t to = 0; to < count; to++)
				sends[sent++] = bed_send(nodes[from], nodes[to],
							 8, from, i);
	for (size_t to = 0; to < count; to++)
		for (size_t from = 0; from < count; from++)
			for (size_t i = 0; i < EACH; i++)
				bed_received(bed_recv(nodes[to], 8, from), 8,
					     i);
	while (sent)
		bed_wait(sends[--sent]);
}

BED_TEST(connections, simultaneous_connects_lose_nothing, 200)
{
	struct bed_node *a = bed_open(), *b = bed_open();
	struct bed_op *to_b = bed_send(a, b, 8, 1, 1), *to_a;

	for (uint64_t head_start = world_random(3); head_start; head_start--)
		world_idle();
	to_a = bed_send(b, a, 8, 1, 2);
	bed_received(bed_recv(a, 8, 1), 8, 2);
	bed_received(bed_recv(b, 8, 1), 8, 1);
	bed_wait(to_a);
	bed_wait(to_b);
	bed_transfer(a, b, LARGE);
	bed_transfer(b, a, LARGE);
}

BED_TEST(connections, all_connect_to_all_at_once, 25)
{
	struct bed_node *nodes[6];

	for (size_t i = 0; i < BED_COUNT(nodes); i++)
		nodes[i] = bed_open();
	send_all_to_all(nodes, BED_COUNT(nodes));
}

BED_TEST(connections, a_node_that_makes_no_calls_accepts, 25)
{
	struct bed_node *a = bed_open(), *b = bed_open();
	struct bed_op *last = NULL;

	b->away = true;
	/* Far more than the first credits cover. */
	for (size_t i = 0; i < 20; i++)
		last = bed_send(a, b, FRAME_SIZE, 1, i);
	bed_wait(last);
	b->away = false;
	for (size_t i = 0; i < 20; i++)
		bed_received(bed_recv(b, FRAME_SIZE, 1), FRAME_SIZE, i);
}

static void inject_many(struct bed_node *from, struct bed_node *to,
			size_t count)
{
	char buf[1000];

	for (size_t i = 0; i < count; i++) {
		bed_fill(buf, sizeof(buf), i);
		BED_POST(fi_tinject(from->ep, buf, sizeof(buf),
				    bed_addr(from, to), 1));
	}
}

static void receive_many(struct bed_node *node, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bed_received(bed_recv(node, 1000, 1), 1000, i);
}

BED_TEST(connections, a_backlog_leaves_without_further_calls, 25)
{
	struct bed_node *a = bed_open(), *b = bed_open();

	if (world_random(2))
		bed_transfer(a, b, 0);
	inject_many(a, b, 200);
	bed_send(a, b, LARGE, 2, 2);
	a->away = true;
	receive_many(b, 200);
	bed_received(bed_recv(b, LARGE, 2), LARGE, 2);
}

BED_TEST(connections, closing_first_delivers_what_was_injected, 50)
{
	struct bed_node *a = bed_open(), *b = bed_open();

	if (world_random(2))
		bed_transfer(a, b, 0);
	inject_many(a, b, 200);
	bed_close(a);
	receive_many(b, 200);
}

BED_TEST(connections, a_receiver_may_close_straight_after_its_completion, 50)
{
	struct bed_node *a = bed_open(), *b = bed_open();
	size_t len = world_random(2) ? 8 : LARGE;
	struct bed_op *recv = bed_recv(b, len, 1);
	struct bed_op *send = bed_send(a, b, len, 1, 1);

	bed_received(recv, len, 1);
	bed_close(b);
	bed_wait(send);
}

BED_TEST(connections, closing_is_bounded_when_the_peer_is_gone, 12)
{
	struct bed_node *a, *b;
	uint64_t start;

	bed_set("LINGER", "200");
	a = bed_open();
	b = bed_open();
	bed_transfer(a, b, 0);
	bed_close(b);

	inject_many(a, b, 10);
	start = world_msec();
	bed_close(a);
	cr_assert_leq(world_msec() - start, 200 + SLACK_MSEC);
}

BED_TEST(connections, closing_with_work_pending_ends_the_peers_part, 25)
{
	struct bed_node *a, *b;
	struct bed_op *unmatched;

	bed_set("LINGER", "200");
	a = bed_open();
	b = bed_open();
	bed_recv(b, 8, 1);
	bed_send(b, a, LARGE, 2, 2);
	bed_send(a, b, 40 * KIB, 3, 3);
	unmatched = bed_send(a, b, LARGE, 4, 4);
	bed_await_unexpected(a, 2);
	bed_await_unexpected(b, 4);

	bed_close(b);
	cr_assert_neq(bed_result(unmatched), 0);
	cr_assert_neq(bed_result(bed_recv(a, LARGE, 2)), 0);
}

BED_TEST(connections, a_peer_that_restarts_on_its_address_is_reached, 25)
{
	struct bed_node *a = bed_open(), *old = bed_open(), *fresh;
	struct bed_op *recv;

	bed_transfer(a, old, LARGE);
	bed_close(old);
	fresh = bed_reopen(old);
	if (world_random(2))
		bed_transfer(fresh, a, LARGE);

	/* By the entry that the address vector has had all along. */
	recv = bed_recv(fresh, LARGE, 1);
	bed_wait(bed_send(a, old, LARGE, 1, 1));
	bed_received(recv, LARGE, 1);
}

BED_TEST(connections, a_late_listener_is_reached, 12)
{
	struct bed_node *a = bed_open(), *late = bed_open();
	struct bed_op *send;

	bed_close(late);
	send = bed_send(a, late, 8, 1, 1);
	bed_poll_for(100);
	bed_received(bed_recv(bed_reopen(late), 8, 1), 8, 1);
	bed_wait(send);
}

BED_TEST(connections, connecting_to_nobody_ends_every_operation, 12)
{
	struct bed_node *a, *nobody = bed_open();
	struct bed_op *small, *large;

	bed_close(nobody);
	bed_set("CONNECT_TIMEOUT", "300");
	a = bed_open();

	bed_capture_stderr();
	small = bed_send(a, nobody, 8, 1, 1);
	inject_many(a, nobody, 3);
	large = bed_send(a, nobody, LARGE, 1, 1);
	bed_result(small);
	bed_result(large);
	BED_UNTIL(a->anonymous_errors >= 3);
	cr_expect(strstr(bed_captured_stderr(), world_addr()));

	cr_assert(small->entry.err && large->entry.err);
	cr_assert_eq(small->entry.flags, FI_TAGGED | FI_SEND);
	bed_poll_for(20);
	cr_assert_eq(a->anonymous_errors, 3);
}
