/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which completions are written, when, and in what form. */
#include <string.h>

#include "api/sizes.h"

static struct bed_node *a, *b;

static struct bed_op *recv_with_flags(size_t len, uint64_t tag, uint64_t flags)
{
	const struct iovec iov = { bed_zeros(len), len };
	const struct fi_msg_tagged msg = { .msg_iov = &iov,
					   .iov_count = 1,
					   .addr = FI_ADDR_UNSPEC,
					   .tag = tag,
					   .context = bed_op() };
	struct bed_op *op = msg.context;

	op->buf = iov.iov_base;
	BED_POST(fi_trecvmsg(b->ep, &msg, flags));
	return op;
}

static void complete_only_where_asked(size_t len)
{
	struct bed_op *quiet[] = { recv_with_flags(len, 1, 0),
				   bed_recv(b, len, 2),
				   bed_send_flagged(a, b, len, 1, 0),
				   bed_send(a, b, len, 2, 2) };
	struct bed_op *recv = recv_with_flags(len, 3, FI_COMPLETION);

	bed_wait(bed_send_flagged(a, b, len, 3, FI_COMPLETION));
	bed_received(recv, len, 3);
	BED_UNTIL(!memcmp(quiet[0]->buf, quiet[2]->buf, len) &&
		  !memcmp(quiet[1]->buf, quiet[3]->buf, len));
	bed_poll_for(20);
	for (size_t i = 0; i < BED_COUNT(quiet); i++)
		cr_assert_not(quiet[i]->done);
}

BED_TEST(completions, selective_completion_reports_requests_and_errors, 6)
{
	struct bed_op *too_short;

	a = bed_open(.bind_flags = FI_SELECTIVE_COMPLETION);
	b = bed_open(.bind_flags = FI_SELECTIVE_COMPLETION);
	WITH_SIZES(complete_only_where_asked, EACH_KIND);

	too_short = recv_with_flags(1, 4, 0);
	bed_send_flagged(a, b, 2, 4, 0);
	cr_assert_eq(bed_result(too_short), FI_ETRUNC);
}

static struct bed_node *open_completing_by_default(void)
{
	struct fi_info *hints = bed_hints();

	hints->tx_attr->op_flags = FI_COMPLETION;
	hints->rx_attr->op_flags = FI_COMPLETION;
	return bed_open(.hints = hints, .bind_flags = FI_SELECTIVE_COMPLETION);
}

BED_TEST(completions, default_flags_apply_to_calls_that_take_none, 3)
{
	struct bed_op *quiet;

	a = open_completing_by_default();
	b = open_completing_by_default();
	quiet = bed_send_flagged(a, b, 8, 1, 0);
	BED_POST(fi_tinject(a->ep, NULL, 0, bed_addr(a, b), 2));
	bed_transfer(a, b, 8);
	cr_assert_not(quiet->done);
}

static void complete_at_each_level(size_t len)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE,
					   FI_TRANSMIT_COMPLETE };

	for (size_t i = 0; i < BED_COUNT(levels); i++) {
		struct bed_op *recv = bed_recv(b, len, i);
		struct bed_op *send = bed_send_flagged(a, b, len, i, levels[i]);

		bed_wait(send);
		memset(send->buf, 0, len);
		bed_received(recv, len, i);
	}
}

BED_TEST(completions, at_any_level_the_buffer_is_free_afterwards, 12)
{
	a = bed_open();
	b = bed_open();
	WITH_SIZES(complete_at_each_level, EACH_KIND);
}

static void deliver(size_t len, bool expected)
{
	const struct iovec iov = { bed_pattern(len, 1), len };
	const struct fi_msg_tagged msg = { .msg_iov = &iov,
					   .iov_count = 1,
					   .addr = bed_addr(a, b),
					   .context = bed_op() };
	struct bed_op *recv = expected ? bed_recv(b, len, 0) : NULL;

	BED_POST(fi_tsendmsg(a->ep, &msg, FI_DELIVERY_COMPLETE));
	bed_wait(msg.context);
	if (expected)
		bed_check(recv->buf, len, 1);
	bed_received(expected ? recv : bed_recv(b, len, 0), len, 1);
}

static void deliver_expected(size_t len)
{
	deliver(len, true);
}

static void deliver_unexpected(size_t len)
{
	deliver(len, false);
}

BED_TEST(completions, delivery_complete_is_no_false_promise, 6)
{
	struct fi_info *hints = bed_hints();
	struct bed_op *recv;

	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	a = bed_open(.hints = hints);
	cr_assert(a->info->tx_attr->op_flags & FI_DELIVERY_COMPLETE);
	b = bed_open();
	WITH_SIZES(deliver_expected, EACH_KIND);
	WITH_SIZES(deliver_unexpected, 0, 8, EAGER_LIMIT);

	/* Only the provider's thread can now take the message in. */
	b->away = true;
	recv = bed_recv(b, 8, 0);
	bed_wait(bed_send(a, b, 8, 0, 2));
	bed_check(recv->buf, 8, 2);
}

BED_TEST(completions, a_small_queue_never_overflows, 3)
{
	enum {
		COUNT = 2000
	};
	struct bed_op **ops = bed_zeros(sizeof(struct bed_op * [2 * COUNT]));

	a = bed_open(.cq_size = 100);
	b = bed_open(.cq_size = 100);
	bed_transfer(a, b, 0);
	for (size_t i = 0; i < COUNT; i++) {
		ops[i] = bed_recv(b, 8, i);
		ops[COUNT + i] = bed_send(a, b, 8, i, i);
	}
	/* Each of these makes progress, and takes no completion. */
	for (uint64_t end = world_msec() + 300; world_msec() < end;) {
		fi_cq_read(a->cq, NULL, 0);
		fi_cq_read(b->cq, NULL, 0);
		world_idle();
	}
	for (size_t i = 0; i < COUNT; i++) {
		bed_received(ops[i], 8, i);
		bed_wait(ops[COUNT + i]);
	}
}

/* Each format is a prefix of the tagged one. */
static void read_two_entries(enum fi_cq_format format, size_t size)
{
	char *entries = bed_zeros(3 * size);
	char bufs[2][8];
	size_t count = 0;

	b = bed_open(.cq_format = format);
	b->away = true;
	for (size_t i = 0; i < 2; i++) {
		BED_POST(fi_trecv(b->ep, bufs[i], 8, NULL, FI_ADDR_UNSPEC, 5, 0,
				  bufs[i]));
		BED_POST(fi_tinjectdata(a->ep, "abc", 3, 9, bed_addr(a, b), 5));
	}
	while (count < 2) {
		ssize_t got;

		BED_UNTIL((got = fi_cq_read(b->cq, entries + count * size,
					    2 - count)) > 0);
		count += (size_t)got;
	}

	for (size_t i = 0; i < 2; i++) {
		struct fi_cq_tagged_entry entry = {
			.flags = FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA,
			.len = 3,
			.data = 9,
			.tag = 5,
		};

		memcpy(&entry, entries + i * size, size);
		cr_assert_eq(entry.op_context, bufs[i]);
		cr_assert_eq(entry.flags,
			     FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
		cr_assert(entry.len == 3 && entry.data == 9 && entry.tag == 5);
	}
	bed_check_zeros(entries + 2 * size, size);
}

BED_TEST(completions, every_format, 3)
{
	a = bed_open();
	read_two_entries(FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	read_two_entries(FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
	read_two_entries(FI_CQ_FORMAT_DATA, sizeof(struct fi_cq_data_entry));
	read_two_entries(FI_CQ_FORMAT_TAGGED,
			 sizeof(struct fi_cq_tagged_entry));
}

BED_TEST(completions, an_error_is_announced_and_read_once, 1)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	struct bed_op *recv;
	char text[100];

	a = bed_open();
	cr_assert_eq(fi_cq_readerr(a->cq, &error, 0), -FI_EAGAIN);
	recv = bed_recv(a, 8, 1);
	cr_assert_eq(fi_cancel(&a->ep->fid, recv), 0);
	cr_assert_eq(fi_cq_read(a->cq, &entry, 1), -FI_EAVAIL);
	cr_assert_eq(fi_cq_read(a->cq, &entry, 1), -FI_EAVAIL);
	cr_assert_eq(fi_cq_readerr(a->cq, &error, 0), 1);
	cr_assert_eq(error.op_context, recv);
	cr_assert_str_not_empty(fi_cq_strerror(
		a->cq, error.prov_errno, error.err_data, text, sizeof(text)));
	cr_assert_eq(fi_cq_read(a->cq, &entry, 1), -FI_EAGAIN);
}

static void wait_in_sread(enum fi_wait_obj wait_obj)
{
	struct fi_cq_tagged_entry entry;
	struct bed_op *recv;
	uint64_t start;

	b = bed_open(.wait_obj = wait_obj);
	start = world_msec();
	cr_assert_eq(fi_cq_sread(b->cq, &entry, 1, NULL, 50), -FI_EAGAIN);
	cr_assert_geq(world_msec() - start, 50);

	cr_assert_eq(fi_cq_signal(b->cq), 0);
	cr_assert_lt(fi_cq_sread(b->cq, &entry, 1, NULL, -1), 0);

	b->away = true;
	recv = bed_recv(b, 8, 1);
	bed_send(a, b, 8, 1, 1);
	cr_assert_eq(fi_cq_sread(b->cq, &entry, 1, NULL, WORLD_PATIENCE_MSEC),
		     1);
	cr_assert_eq(entry.op_context, recv);
}

BED_TEST(completions, a_blocking_read_ends_by_time_signal_or_entry, 3)
{
	a = bed_open();
	wait_in_sread(FI_WAIT_UNSPEC);
	wait_in_sread(FI_WAIT_FD);
	wait_in_sread(FI_WAIT_YIELD);
}

BED_TEST(completions, sends_and_receives_may_have_their_own_queues, 3)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_CONTEXT };
	size_t len = sizeof(a->name);
	struct bed_op *recv, *send;
	struct fi_cq_entry entry;
	struct fid_cq *send_cq;

	a = bed_open(.leave_disabled = true);
	cr_assert(!fi_cq_open(a->domain, &attr, &send_cq, NULL));
	cr_assert(!fi_ep_bind(a->ep, &send_cq->fid, FI_TRANSMIT));
	cr_assert(!fi_ep_bind(a->ep, &a->cq->fid, FI_RECV));
	cr_assert(!fi_ep_bind(a->ep, &a->av->fid, 0));
	cr_assert(!fi_enable(a->ep));
	cr_assert(!fi_getname(&a->ep->fid, &a->name, &len));

	recv = bed_recv(a, LARGE, 1);
	send = bed_send(a, a, LARGE, 1, 1);
	bed_received(recv, LARGE, 1);
	BED_UNTIL(fi_cq_read(send_cq, &entry, 1) == 1);
	cr_assert(entry.op_context == send && !send->done);

	cr_assert(!fi_close(&a->ep->fid));
	a->ep = NULL;
	cr_assert(!fi_close(&send_cq->fid));
}
