/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Every form of send and receive, at every size, expected or not. */
#include <string.h>

#include "api/sizes.h"

#define TAG UINT64_C(0xfedcba9876543210)
#define DATA UINT64_C(0x8123456789abcdef)
#define PIECES 4

enum form {
	PLAIN,
	VECTOR,
	MESSAGE,
	WITH_DATA,
	INJECT,
	INJECT_WITH_DATA
};

static struct bed_node *a, *b;

static void open_pair(void)
{
	a = bed_open();
	b = bed_open();
}

/* Uneven pieces, one of them empty, each in an allocation of its own. */
static void cut(struct iovec *iov, size_t len)
{
	size_t first = world_random(len + 1);
	size_t second = world_random(len - first + 1);
	const size_t lens[PIECES] = { first, 0, second, len - first - second };

	for (size_t i = 0; i < PIECES; i++)
		iov[i] = (struct iovec){ bed_zeros(lens[i]), lens[i] };
}

static void spread(struct iovec *iov, const char *from, size_t len)
{
	cut(iov, len);
	for (size_t i = 0; i < PIECES; from += iov[i++].iov_len)
		memcpy(iov[i].iov_base, from, iov[i].iov_len);
}

static void join(char *to, const struct iovec *iov)
{
	for (size_t i = 0; i < PIECES; i++)
		to = mempcpy(to, iov[i].iov_base, iov[i].iov_len);
}

static ssize_t send_untagged(enum form form, const void *buf, size_t len,
			     const struct iovec *iov, void *op)
{
	fi_addr_t to = bed_addr(a, b);
	const struct fi_msg msg = { iov, NULL, PIECES, to, op, DATA };

	switch (form) {
	case PLAIN:
		return fi_send(a->ep, buf, len, NULL, to, op);
	case VECTOR:
		return fi_sendv(a->ep, iov, NULL, PIECES, to, op);
	case MESSAGE:
		return fi_sendmsg(a->ep, &msg, FI_REMOTE_CQ_DATA);
	case WITH_DATA:
		return fi_senddata(a->ep, buf, len, NULL, DATA, to, op);
	case INJECT:
		return fi_inject(a->ep, buf, len, to);
	default:
		return fi_injectdata(a->ep, buf, len, DATA, to);
	}
}

static ssize_t send_tagged(enum form form, const void *buf, size_t len,
			   const struct iovec *iov, void *op)
{
	fi_addr_t to = bed_addr(a, b);
	const struct fi_msg_tagged msg = { iov, NULL, PIECES, to,
					   TAG, 0,    op,     DATA };

	switch (form) {
	case PLAIN:
		return fi_tsend(a->ep, buf, len, NULL, to, TAG, op);
	case VECTOR:
		return fi_tsendv(a->ep, iov, NULL, PIECES, to, TAG, op);
	case MESSAGE:
		return fi_tsendmsg(a->ep, &msg, FI_REMOTE_CQ_DATA);
	case WITH_DATA:
		return fi_tsenddata(a->ep, buf, len, NULL, DATA, to, TAG, op);
	case INJECT:
		return fi_tinject(a->ep, buf, len, to, TAG);
	default:
		return fi_tinjectdata(a->ep, buf, len, DATA, to, TAG);
	}
}

static ssize_t recv_untagged(enum form form, void *buf, size_t len,
			     const struct iovec *iov, void *op)
{
	const struct fi_msg msg = { iov, NULL, PIECES, FI_ADDR_UNSPEC, op, 0 };

	if (form == PLAIN)
		return fi_recv(b->ep, buf, len, NULL, FI_ADDR_UNSPEC, op);
	if (form == VECTOR)
		return fi_recvv(b->ep, iov, NULL, PIECES, FI_ADDR_UNSPEC, op);
	return fi_recvmsg(b->ep, &msg, 0);
}

static ssize_t recv_tagged(enum form form, void *buf, size_t len,
			   const struct iovec *iov, void *op)
{
	const struct fi_msg_tagged msg = { iov, NULL, PIECES, FI_ADDR_UNSPEC,
					   TAG, 0,    op,     0 };

	if (form == PLAIN)
		return fi_trecv(b->ep, buf, len, NULL, FI_ADDR_UNSPEC, TAG, 0,
				op);
	if (form == VECTOR)
		return fi_trecvv(b->ep, iov, NULL, PIECES, FI_ADDR_UNSPEC, TAG,
				 0, op);
	return fi_trecvmsg(b->ep, &msg, 0);
}

static void exchange(uint64_t kind, enum form send_form, enum form recv_form,
		     size_t len)
{
	bool has_data = send_form == MESSAGE || send_form == WITH_DATA ||
			send_form == INJECT_WITH_DATA;
	struct bed_op *send = bed_op(), *recv = bed_op();
	char *out = bed_pattern(len, len), *in = bed_zeros(len + 1);
	struct iovec out_iov[PIECES], in_iov[PIECES];

	spread(out_iov, out, len);
	BED_POST((kind == FI_MSG ? send_untagged : send_tagged)(
		send_form, out, len, out_iov, send));
	/* These are the caller's again as soon as the call returns. */
	memset(out_iov, 0, sizeof(out_iov));
	if (send_form >= INJECT)
		memset(out, 0, len);

	if (world_random(2))
		bed_transfer(a, b, 0);
	cut(in_iov, len + 1);
	BED_POST((kind == FI_MSG ? recv_untagged : recv_tagged)(
		recv_form, in, len + 1, in_iov, recv));

	cr_assert_eq(bed_wait(recv)->len, len);
	cr_assert_eq(recv->entry.flags,
		     kind | FI_RECV | (has_data ? FI_REMOTE_CQ_DATA : 0));
	cr_assert(!has_data || recv->entry.data == DATA);
	cr_assert(kind == FI_MSG || recv->entry.tag == TAG);
	if (recv_form != PLAIN)
		join(in, in_iov);
	bed_check(in, len, len);
	cr_assert_eq(in[len], 0);
	if (send_form < INJECT)
		cr_assert_eq(bed_wait(send)->flags, kind | FI_SEND);
}

static void exchange_in_every_form(size_t len)
{
	enum form last = len <= INJECT_SIZE ? INJECT_WITH_DATA : WITH_DATA;

	for (enum form send = PLAIN; send <= last; send++) {
		for (enum form recv = PLAIN; recv <= MESSAGE; recv++) {
			exchange(FI_MSG, send, recv, len);
			exchange(FI_TAGGED, send, recv, len);
		}
	}
}

BED_TEST(calls, every_form_of_send_meets_every_form_of_receive, 6)
{
	open_pair();
	WITH_SIZES(exchange_in_every_form, EACH_KIND);
}

static void expected_and_unexpected(size_t len)
{
	struct bed_op *send;

	bed_transfer(a, b, len);
	send = bed_send(a, b, len, 1, len);
	bed_await_unexpected(b, 1);
	bed_received(bed_recv(b, len, 1), len, len);
	bed_wait(send);
}

BED_TEST(calls, sizes_around_each_threshold, 6)
{
	open_pair();
	WITH_SIZES(expected_and_unexpected, EACH_THRESHOLD);
}

/* Headers move the true thresholds by an amount that is not in the API. */
BED_TEST(calls, every_size_near_the_inline_limit_and_a_frames_end, 3)
{
	open_pair();
	for (size_t len = 0; len <= 300; len++)
		bed_transfer(a, b, len);
	for (size_t len = FRAME_SIZE - 100; len <= FRAME_SIZE + 100; len++)
		bed_transfer(a, b, len);
}

BED_TEST(calls, keys_may_be_asked_for_after_the_match, 6)
{
	bed_set("HEADER_KEYS", "0");
	bed_set("EAGER_LIMIT", "4096");
	open_pair();
	WITH_SIZES(expected_and_unexpected, AROUND(INJECT_SIZE), MIB + 1);
	exchange_in_every_form(INJECT_SIZE + 1);
}

BED_TEST(calls, the_two_ends_may_have_different_settings, 6)
{
	a = bed_open();
	bed_set_minimum_credits();
	bed_set("EAGER_LIMIT", "4096");
	b = bed_open();
	WITH_SIZES(expected_and_unexpected, EACH_KIND);
	bed_transfer(b, a, 40 * KIB);
}

BED_TEST(calls, sixteen_mebibytes, 1)
{
	open_pair();
	bed_transfer(a, b, 16 * MIB);
}

BED_TEST(calls, messages_to_oneself, 25)
{
	a = bed_open();
	b = a;
	WITH_SIZES(expected_and_unexpected, EACH_KIND);
}

BED_TEST(calls, ipv6, 6)
{
	a = bed_open(.host = world_addr6());
	b = bed_open(.host = world_addr6());
	cr_assert_eq(a->name.ss_family, AF_INET6);
	WITH_SIZES(expected_and_unexpected, EACH_KIND);
	bed_transfer(b, a, LARGE);
}

BED_TEST(calls, an_empty_message_needs_no_buffer, 3)
{
	struct bed_op *sends[] = { bed_op(), bed_op() };
	struct bed_op *recvs[] = { bed_op(), bed_op() };

	open_pair();
	BED_POST(fi_send(a->ep, NULL, 0, NULL, bed_addr(a, b), sends[0]));
	BED_POST(fi_sendv(a->ep, NULL, NULL, 0, bed_addr(a, b), sends[1]));
	BED_POST(fi_recvv(b->ep, NULL, NULL, 0, FI_ADDR_UNSPEC, recvs[0]));
	BED_POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, recvs[1]));
	for (size_t i = 0; i < 2; i++) {
		bed_wait(sends[i]);
		cr_assert_eq(bed_wait(recvs[i])->len, 0);
	}
}

BED_TEST(calls, the_inject_flag_frees_the_buffer_and_still_completes, 6)
{
	struct iovec iov = { bed_pattern(INJECT_SIZE, 1), INJECT_SIZE };
	struct fi_msg_tagged msg = { .msg_iov = &iov,
				     .iov_count = 1,
				     .context = bed_op() };

	open_pair();
	msg.addr = bed_addr(a, b);
	BED_POST(fi_tsendmsg(a->ep, &msg, FI_INJECT | FI_COMPLETION));
	memset(iov.iov_base, 0, INJECT_SIZE);
	bed_received(bed_recv(b, INJECT_SIZE, 0), INJECT_SIZE, 1);
	bed_wait(msg.context);
}

BED_TEST(calls, a_large_send_may_come_from_read_only_memory, 3)
{
	static const char constant[LARGE] = "constant";
	struct bed_op *send = bed_op(), *recv;

	open_pair();
	recv = bed_recv(b, LARGE, 1);
	BED_POST(fi_tsend(a->ep, constant, LARGE, NULL, bed_addr(a, b), 1,
			  send));
	bed_wait(send);
	bed_wait(recv);
	cr_assert(!memcmp(recv->buf, constant, LARGE));
}

static void assert_truncated(size_t len, size_t room, bool expected)
{
	struct bed_op *recv = bed_op(), *send = NULL;
	char *buf = bed_zeros(len);

	if (!expected) {
		send = bed_send(a, b, len, TAG, len);
		bed_await_unexpected(b, TAG);
	}
	BED_POST(
		fi_trecv(b->ep, buf, room, NULL, FI_ADDR_UNSPEC, TAG, 0, recv));
	if (expected)
		send = bed_send(a, b, len, TAG, len);

	cr_assert_eq(bed_result(recv), FI_ETRUNC);
	cr_assert_eq(recv->entry.len, room);
	cr_assert_eq(recv->entry.olen, len - room);
	cr_assert_eq(recv->entry.tag, TAG);
	cr_assert_eq(recv->entry.flags, FI_TAGGED | FI_RECV);
	bed_check(buf, room, len);
	bed_check_zeros(buf + room, len - room);
	bed_wait(send);
}

static void truncate_everywhere(size_t len)
{
	for (int expected = 0; expected < 2; expected++) {
		assert_truncated(len, 0, expected);
		assert_truncated(len, len / 3, expected);
		assert_truncated(len, len - 1, expected);
	}
	bed_transfer(a, b, len);
}

BED_TEST(calls, truncation_reports_the_excess, 6)
{
	open_pair();
	WITH_SIZES(truncate_everywhere, 1, INJECT_SIZE, 40 * KIB, LARGE);
	bed_set("HEADER_KEYS", "0");
	open_pair();
	truncate_everywhere(LARGE);
}
