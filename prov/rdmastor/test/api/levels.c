/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* FI_MATCH_COMPLETE, and the completion levels of writes and atomics. */
#include <string.h>

#include "api/sizes.h"
#include "bed/atomic.h"

static struct bed_node *a, *b;

static struct bed_op *probe(uint64_t tag, uint64_t flags)
{
	const struct fi_msg_tagged msg = { .addr = FI_ADDR_UNSPEC,
					   .tag = tag,
					   .context = bed_op() };

	BED_POST(fi_trecvmsg(b->ep, &msg, flags));
	return msg.context;
}

static struct bed_op *send_unmatched(size_t len, uint64_t flags)
{
	struct bed_op *send = bed_send_flagged(a, b, len, 1,
					       FI_MATCH_COMPLETE | flags);

	if (flags & FI_INJECT)
		memset(send->buf, 0, len);
	bed_await_unexpected(b, 1);
	bed_transfer(a, b, 8);
	bed_transfer(b, a, 8);
	cr_assert_not(send->done);
	return send;
}

static void complete_on_match(size_t len)
{
	struct bed_op *send = send_unmatched(len, 0), *recv;

	bed_received(bed_recv(b, len, 1), len, 1);
	bed_wait(send);

	send = send_unmatched(len, len <= INJECT_SIZE ? FI_INJECT : 0);
	bed_received(bed_recv(b, len, 1), len, 1);
	bed_wait(send);

	send = send_unmatched(len, 0);
	bed_wait(probe(1, FI_PEEK | FI_DISCARD));
	bed_wait(send);

	recv = bed_recv(b, len, 1);
	bed_wait(bed_send_flagged(a, b, len, 1, FI_MATCH_COMPLETE));
	bed_received(recv, len, 1);
}

BED_TEST(levels, match_complete_waits_for_the_receive, 6)
{
	struct fi_info *hints = bed_hints();
	struct bed_op *send;

	a = bed_open();
	b = bed_open();
	WITH_SIZES(complete_on_match, EACH_KIND);

	hints->tx_attr->op_flags = FI_MATCH_COMPLETE;
	a = bed_open(.hints = hints);
	send = bed_send(a, b, 8, 1, 1);
	bed_await_unexpected(b, 1);
	bed_close(b);
	cr_assert_neq(bed_result(send), 0);
}

static void change_at_level(uint64_t level, size_t len)
{
	char *memory = bed_zeros(len), *operand = bed_pattern(len, 2);
	const struct bed_atomic atomic = {
		.type = FI_UINT8,
		.op = FI_ATOMIC_WRITE,
		.count = len,
		.target = bed_register(b, memory, len, BED_REMOTE)->chunk,
		.operand = operand,
		.flags = level,
	};
	bool delivered = level >= FI_DELIVERY_COMPLETE;
	struct bed_op *write = bed_write(a, b, &atomic.target, 1, level, 1);

	bed_wait(write);
	memset(write->buf, 0, len);
	if (!delivered)
		BED_UNTIL(!memcmp(memory, bed_pattern(len, 1), len));
	bed_check(memory, len, 1);

	bed_wait(bed_atomic(a, b, atomic));
	memset(operand, 0, len);
	if (!delivered)
		bed_transfer(a, b, 0);
	bed_check(memory, len, 2);
}

BED_TEST(levels, writes_and_atomics_keep_the_promise_of_each, 12)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE,
					   FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE,
					   FI_MATCH_COMPLETE };

	a = bed_open_atomic();
	b = bed_open_atomic();
	for (size_t i = 0; i < BED_COUNT(levels); i++) {
		change_at_level(levels[i], 8);
		change_at_level(levels[i], BED_ATOMIC_BYTES);
	}
}
