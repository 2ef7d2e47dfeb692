/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* FI_MULTI_RECV: one buffer takes many messages. */
#include "api/sizes.h"
#include "bed/events.h"
#include "bed/rma.h"

#define MESSAGES 40

static struct bed_node *a, *b;

static void set_minimum(size_t len)
{
	BED_MUST(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			   &len, sizeof(len)));
}

static void open_pair(size_t minimum)
{
	a = bed_open();
	b = bed_open(.hints = bed_hints_with(FI_MULTI_RECV));
	set_minimum(minimum);
}

static struct bed_op *new_buffer(size_t len)
{
	struct bed_op *op = bed_op();

	op->multi_recv = true;
	op->buf = bed_zeros(len);
	return op;
}

static struct bed_op *post_from(fi_addr_t source, size_t len)
{
	struct bed_op *op = new_buffer(len);
	const struct iovec iov = { op->buf, len };
	const struct fi_msg msg = { &iov, NULL, 1, source, op, 0 };

	BED_POST(fi_recvmsg(b->ep, &msg, FI_MULTI_RECV));
	return op;
}

static struct bed_op *post(size_t len)
{
	return post_from(FI_ADDR_UNSPEC, len);
}

/* Messages are packed in their order, but may complete in any. */
static struct bed_op *part_at(const struct bed_op *whole, size_t offset,
			      size_t len)
{
	for (struct bed_op *part = whole->parts; part; part = part->next_part)
		if (part->entry.buf == (char *)whole->buf + offset &&
		    part->entry.len == len)
			return part;
	return NULL;
}

static void await_part(const struct bed_op *whole, size_t offset, size_t len,
		       uint64_t id)
{
	struct bed_op *part;

	BED_UNTIL((part = part_at(whole, offset, len)));
	cr_assert_eq(bed_wait(part)->flags & ~FI_MULTI_RECV, FI_MSG | FI_RECV);
	bed_check(part->entry.buf, len, id);
}

/* All that a has sent has now arrived. */
static void flush(void)
{
	bed_transfer(a, b, 0);
}

/* The bed fails the test if anything follows the release. */
static void fill_a_buffer(size_t sent_early)
{
	static const size_t kinds[] = { EACH_KIND, 1, 3, 100 };
	size_t lens[MESSAGES], total = 0, offset = 0;
	struct bed_op *whole = NULL, *sends[MESSAGES];

	for (size_t i = 0; i < MESSAGES; i++) {
		lens[i] = i < MESSAGES - 1 ?
				  kinds[world_random(BED_COUNT(kinds))] :
				  8;
		total += lens[i];
	}
	for (size_t i = 0; i <= MESSAGES; i++) {
		if (i == sent_early) {
			flush();
			whole = post(total);
		}
		if (i < MESSAGES)
			sends[i] = bed_send_untagged(a, b, lens[i], i);
	}
	bed_wait(whole);
	cr_assert_eq(whole->part_count, MESSAGES);
	for (size_t i = 0; i < MESSAGES; offset += lens[i++]) {
		await_part(whole, offset, lens[i], i);
		bed_wait(sends[i]);
	}
}

BED_TEST(multi_recv, messages_of_every_kind_are_packed_and_the_release_is_last,
	 12)
{
	for (int round = 0; round < 2; round++) {
		open_pair(1);
		WITH_SIZES(fill_a_buffer, 0, MESSAGES / 2, MESSAGES);
		bed_set_minimum_credits();
		bed_set("UNEXPECTED_BUDGET", "0");
	}
}

static void release_below_minimum(bool expected)
{
	struct bed_op *first = NULL, *second;
	size_t minimum, size = sizeof(minimum);

	open_pair(100);
	BED_MUST(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			   &minimum, &size));
	cr_assert(minimum == 100 && size == sizeof(minimum));
	if (expected)
		first = post(300);
	bed_send_untagged(a, b, 200, 1);
	flush();
	if (!expected)
		first = post(300);
	await_part(first, 0, 200, 1);
	cr_assert_not(first->done, "released with just the minimum left");

	bed_send_untagged(a, b, 1, 2);
	bed_send_untagged(a, b, 5, 3);
	second = post(300);
	bed_wait(first);
	await_part(first, 200, 1, 2);
	await_part(second, 0, 5, 3);
	cr_assert(first->part_count == 2 && !second->done);
}

BED_TEST(multi_recv, a_buffer_is_released_once_less_than_the_minimum_is_left, 3)
{
	release_below_minimum(true);
	release_below_minimum(false);
}

static void send_around(size_t len)
{
	bed_send_untagged(a, b, 8, 1);
	bed_send_untagged(a, b, len, 2);
	bed_send_untagged(a, b, 8, 3);
	flush();
}

/* Of the three buffers, the second is too small even when it is empty. */
static void overflow(size_t len, bool expected)
{
	struct bed_op *buffers[3], *cut;

	if (!expected)
		send_around(len);
	buffers[0] = post(8 + len - 1);
	buffers[1] = post(len / 2);
	buffers[2] = post(8);
	if (expected)
		send_around(len);
	bed_wait(buffers[0]);
	await_part(buffers[0], 0, 8, 1);
	cr_assert_eq(buffers[0]->part_count, 1);
	bed_check_zeros((char *)buffers[0]->buf + 8, len - 1);

	bed_result(buffers[1]);
	cut = part_at(buffers[1], 0, len / 2);
	cr_assert(cut && cut->entry.err == FI_ETRUNC);
	cr_assert_eq(cut->entry.olen, len - len / 2);
	bed_check(cut->entry.buf, len / 2, 2);
	await_part(buffers[2], 0, 8, 3);
}

static void overflow_early_and_late(size_t len)
{
	overflow(len, true);
	overflow(len, false);
}

BED_TEST(multi_recv,
	 a_long_message_passes_a_used_buffer_and_is_cut_by_a_new_one, 6)
{
	open_pair(1);
	WITH_SIZES(overflow_early_and_late, 8, 40 * KIB, LARGE);
}

BED_TEST(multi_recv, a_cancel_releases_the_buffer_after_what_is_arriving, 25)
{
	struct bed_op *whole, *send, *next;

	open_pair(1);
	whole = post(MIB);
	bed_send_untagged(a, b, 8, 1);
	await_part(whole, 0, 8, 1);
	send = bed_send_untagged(a, b, 4 * LARGE, 2);
	for (uint64_t polls = world_random(12); polls; polls--)
		bed_poll();
	BED_MUST(fi_cancel(&b->ep->fid, whole));
	cr_assert_eq(bed_result(whole), FI_ECANCELED);

	next = bed_recv_untagged(b, 4 * LARGE);
	bed_wait(send);
	if (part_at(whole, 8, 4 * LARGE))
		await_part(whole, 8, 4 * LARGE, 2);
	else
		bed_received(next, 4 * LARGE, 2);
}

BED_TEST(multi_recv, it_keeps_its_place_and_its_source, 3)
{
	struct bed_op *before, *whole, *after;
	struct bed_node *unknown = bed_open();

	open_pair(1);
	before = bed_recv_untagged(b, 8);
	whole = post_from(bed_addr(b, a), 16);
	after = bed_recv_untagged(b, 8);
	bed_send_untagged(a, b, 8, 1);
	bed_received(before, 8, 1);
	BED_POST(
		fi_injectdata(a->ep, bed_pattern(8, 2), 8, 77, bed_addr(a, b)));
	BED_UNTIL(whole->parts);
	cr_assert_eq(whole->parts->entry.data, 77);
	bed_send_untagged(unknown, b, 8, 3);
	bed_received(after, 8, 3);
	flush();

	after = bed_recv_untagged(b, 8);
	bed_send_untagged(a, b, 8, 4);
	bed_send_untagged(a, b, 8, 5);
	await_part(whole, 8, 8, 4);
	bed_wait(whole);
	bed_received(after, 8, 5);
}

BED_TEST(multi_recv, without_entries_messages_count_and_the_release_is_reported,
	 3)
{
	struct fi_info *hints = bed_hints_with(FI_MULTI_RECV);
	struct bed_op *whole = new_buffer(3 * LARGE);
	struct fid_cntr *cntr;

	hints->rx_attr->op_flags = FI_MULTI_RECV;
	a = bed_open();
	b = bed_open(.hints = hints, .bind_flags = FI_SELECTIVE_COMPLETION,
		     .leave_disabled = true);
	cntr = bed_cntr(b, FI_RECV, FI_WAIT_NONE);
	set_minimum(1);
	bed_enable(b);
	BED_POST(fi_recv(b->ep, whole->buf, 3 * LARGE, NULL, FI_ADDR_UNSPEC,
			 whole));
	for (size_t i = 0; i < 3; i++)
		bed_send_untagged(a, b, LARGE, i);
	bed_wait(whole);
	cr_assert_leq(whole->part_count, 1);
	for (size_t i = 0; i < 3; i++)
		bed_check((char *)whole->buf + i * LARGE, LARGE, i);
	bed_await_count(cntr, 3, 0);

	/* The default flag does not make a tagged receive one of these. */
	bed_recv(b, 16, 1);
	bed_wait(bed_send_flagged(a, b, 8, 1, 0));
	bed_send(a, b, 8, 1, 1);
	bed_await_unexpected(b, 1);
}

BED_TEST(multi_recv, either_end_may_close_in_the_middle, 12)
{
	struct bed_op *whole, *part;

	for (int sender_closes = 0; sender_closes < 2; sender_closes++) {
		bed_set("LINGER", "0");
		open_pair(1);
		whole = post(4 * MIB);
		for (size_t i = 0; i < 4; i++)
			bed_send_untagged(a, b, MIB / (i % 2 ? 1 : 32), i);
		BED_UNTIL(whole->parts);
		bed_close(sender_closes ? a : b);
	}
	/* The buffer outlives a sender, and serves the next. */
	a = bed_open();
	bed_send_untagged(a, b, 8, 9);
	flush();
	cr_assert_not(whole->done);
	BED_MUST(fi_cancel(&b->ep->fid, whole));
	cr_assert_eq(bed_result(whole), FI_ECANCELED);
	for (part = whole->parts; part->entry.len != 8; part = part->next_part)
		cr_assert(part->next_part);
	bed_check(part->entry.buf, 8, 9);
}

BED_TEST(multi_recv, bad_calls_are_refused, 1)
{
	const struct iovec iov[] = { { bed_zeros(8), 8 }, { bed_zeros(8), 8 } };
	const struct fi_msg two = { iov, NULL, 2, FI_ADDR_UNSPEC, NULL, 0 };
	const struct fi_msg_tagged tagged = { .msg_iov = iov, .iov_count = 1 };
	size_t value = 1, size = sizeof(value) - 1;

	open_pair(1);
	cr_expect_eq(fi_recvmsg(b->ep, &two, FI_MULTI_RECV), -FI_EINVAL);
	cr_expect_eq(fi_trecvmsg(b->ep, &tagged, FI_MULTI_RECV), -FI_EBADFLAGS);
	cr_expect_lt(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT,
			       FI_OPT_MIN_MULTI_RECV, &value, size),
		     0);
	cr_expect_eq(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT,
			       FI_OPT_MIN_MULTI_RECV, &value, &size),
		     -FI_ETOOSMALL);
}
