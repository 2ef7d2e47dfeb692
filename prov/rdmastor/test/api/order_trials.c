/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The first operation is long and takes many requests. The second touches only
 * the last byte, which the first reaches last.
 */
#include "api/order_trials.h"

#include <string.h>
#include <sys/param.h>

#include "api/sizes.h"

/* More sends than the window holds. Those beyond it must have been received. */
#define WINDOW 3
#define SENDS (4 * WINDOW)
#define SURELY_RECEIVED (SENDS - WINDOW - 2)

#define CHUNKS 16

enum action {
	READS,
	WRITES,
	SENDS_TO,
};

static const struct rule {
	uint64_t order;
	enum action second, first;
	uint64_t means;
} rules[] = {
	{ FI_ORDER_RAR, READS, READS, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_RAW, READS, WRITES, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_RAS, READS, SENDS_TO, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_WAR, WRITES, READS, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_WAW, WRITES, WRITES, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_WAS, WRITES, SENDS_TO, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_SAR, SENDS_TO, READS, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_SAW, SENDS_TO, WRITES, FI_RMA | FI_ATOMIC },
	{ FI_ORDER_SAS, SENDS_TO, SENDS_TO, FI_MSG },
	{ FI_ORDER_RMA_RAR, READS, READS, FI_RMA },
	{ FI_ORDER_RMA_RAW, READS, WRITES, FI_RMA },
	{ FI_ORDER_RMA_WAR, WRITES, READS, FI_RMA },
	{ FI_ORDER_RMA_WAW, WRITES, WRITES, FI_RMA },
	{ FI_ORDER_ATOMIC_RAR, READS, READS, FI_ATOMIC },
	{ FI_ORDER_ATOMIC_RAW, READS, WRITES, FI_ATOMIC },
	{ FI_ORDER_ATOMIC_WAR, WRITES, READS, FI_ATOMIC },
	{ FI_ORDER_ATOMIC_WAW, WRITES, WRITES, FI_ATOMIC },
};

/* What the last byte holds, by who wrote it. */
enum {
	BY_NOBODY,
	BY_FIRST,
	BY_SECOND,
};

struct trial {
	struct bed_node *from, *to;
	const struct rule *rule;
	uint64_t first_means, second_means;
	uint8_t *memory;
	size_t len;
	struct fi_rma_iov chunk;
	volatile uint8_t *last;
};

#define ASSERT_ORDER(trial, condition)                                   \
	cr_assert(condition, "order %#lx is broken, by %#lx after %#lx", \
		  (trial)->rule->order, (trial)->second_means,           \
		  (trial)->first_means)

void order_prepare(void)
{
	bed_set("RX_WINDOW", "3");
	/* So that not all of a list of chunks can be posted at once. */
	bed_set("PEER_CREDITS", "2");
}

static struct bed_op *by_rma(const struct trial *trial, enum action action,
			     struct fi_rma_iov whole, void *buf)
{
	size_t most = trial->from->info->tx_attr->rma_iov_limit;
	size_t count = whole.len < CHUNKS ? 1 : MIN(most, CHUNKS);
	const struct iovec iov = { buf, whole.len };
	struct fi_rma_iov chunks[CHUNKS];

	for (size_t i = 0; i < count; i++) {
		size_t start = whole.len * i / count;

		chunks[i] = (struct fi_rma_iov){ whole.addr + start,
						 whole.len * (i + 1) / count -
							 start,
						 whole.key };
	}
	return bed_rma(trial->from, trial->to,
		       action == READS ? BED_READ : BED_WRITE,
		       (struct fi_msg_rma){ .msg_iov = &iov,
					    .iov_count = 1,
					    .rma_iov = chunks,
					    .rma_iov_count = count },
		       0);
}

/* Reads or writes up to @len bytes. Its buf is where the last of them is. */
static struct bed_op *access_tail(const struct trial *trial, enum action action,
				  uint64_t means, size_t len, uint8_t value)
{
	struct fi_rma_iov range = { trial->chunk.addr, len, trial->chunk.key };
	struct bed_op *op;
	uint8_t *buf;

	if (means == FI_ATOMIC && len > BED_ATOMIC_BYTES)
		range.len = BED_ATOMIC_BYTES;
	range.addr += trial->last + 1 - range.len - trial->memory;
	buf = memset(bed_zeros(range.len), value, range.len);
	if (means == FI_RMA)
		op = by_rma(trial, action, range, buf);
	else
		op = bed_atomic(trial->from, trial->to,
				(struct bed_atomic){
					.family = action == READS ? BED_FETCH :
								    BED_BASE,
					.type = FI_UINT8,
					.op = action == READS ? FI_ATOMIC_READ :
								FI_ATOMIC_WRITE,
					.count = range.len,
					.target = range,
					.operand = buf,
					.result = buf,
				});
	op->buf = buf + range.len - 1;
	return op;
}

static uint8_t seen_by(struct bed_op *read)
{
	bed_wait(read);
	return *(uint8_t *)read->buf;
}

/* Returns the last receive, and aims at a byte that must have arrived. */
static struct bed_op *send_many(struct trial *trial)
{
	uint8_t *message = memset(bed_zeros(FRAME_SIZE), BY_FIRST, FRAME_SIZE);
	struct bed_op *recv = NULL;

	for (size_t i = 0; i < SENDS; i++) {
		recv = bed_op();
		BED_POST(fi_recv(trial->to->ep, trial->memory + i * FRAME_SIZE,
				 FRAME_SIZE, NULL, FI_ADDR_UNSPEC, recv));
	}
	for (size_t i = 0; i < SENDS; i++)
		BED_POST(fi_send(trial->from->ep, message, FRAME_SIZE, NULL,
				 bed_addr(trial->from, trial->to), bed_op()));
	trial->last = trial->memory + SURELY_RECEIVED * FRAME_SIZE - 1;
	return recv;
}

/* Once this returns, all writes before it are in the target's memory. */
static void flush(const struct trial *trial)
{
	struct bed_op *recv = bed_recv_untagged(trial->to, 1);

	bed_wait(bed_send_untagged(trial->from, trial->to, 1, 1));
	bed_received(recv, 1, 1);
}

/* The target counts up meanwhile, so a later read sees no less. */
static void race_reads(const struct trial *trial, struct bed_op *first,
		       struct bed_op *second)
{
	WORLD_UNTIL(first->done && second->done,
		    (*trial->last += *trial->last < UINT8_MAX, bed_poll()));
	ASSERT_ORDER(trial, seen_by(first) <= seen_by(second));
}

static void follow(const struct trial *trial, struct bed_op *first)
{
	enum action action = trial->rule->second;
	bool first_reads = trial->rule->first == READS;
	struct bed_op *second;

	if (action == SENDS_TO) {
		struct bed_op *recv = bed_recv_untagged(trial->to, 1);

		second = bed_send_untagged(trial->from, trial->to, 1, 1);
		bed_received(recv, 1, 1);
		ASSERT_ORDER(trial, first_reads || *trial->last == BY_FIRST);
		*trial->last = BY_SECOND;
	} else {
		second = access_tail(trial, action, trial->second_means, 1,
				     BY_SECOND);
	}

	if (action == READS && first_reads)
		race_reads(trial, first, second);
	else if (action == READS)
		ASSERT_ORDER(trial, seen_by(second) == BY_FIRST);
	else if (first_reads)
		ASSERT_ORDER(trial, seen_by(first) == BY_NOBODY);
	bed_wait(first);
	bed_wait(second);
	flush(trial);
	ASSERT_ORDER(trial, action == READS || *trial->last == BY_SECOND);
}

static void run(struct trial trial)
{
	enum action action = trial.rule->first;
	struct bed_region *region;

	if (action == SENDS_TO)
		trial.len = SENDS * FRAME_SIZE;
	trial.memory = bed_zeros(trial.len);
	trial.last = trial.memory + trial.len - 1;
	region = bed_register(trial.to, trial.memory, trial.len, BED_REMOTE);
	trial.chunk = region->chunk;
	follow(&trial, action == SENDS_TO ?
			       send_many(&trial) :
			       access_tail(&trial, action, trial.first_means,
					   trial.len, BY_FIRST));
	bed_deregister(region);
}

static void race_sends(struct bed_node *from, struct bed_node *to, size_t len)
{
	const size_t lens[] = { len, 1, EAGER_LIMIT, 0, LARGE, 8 };
	struct bed_op *recvs[BED_COUNT(lens)];

	for (size_t i = 0; i < BED_COUNT(lens); i++)
		recvs[i] = bed_recv_untagged(to, lens[i]);
	for (size_t i = 0; i < BED_COUNT(lens); i++)
		bed_send_untagged(from, to, lens[i], i);
	for (size_t i = 0; i < BED_COUNT(lens); i++)
		bed_received(recvs[i], lens[i], i);
}

void order_try(struct bed_node *from, struct bed_node *to, uint64_t order,
	       size_t len)
{
	static const uint64_t means[] = { FI_RMA, FI_ATOMIC };
	const struct rule *rule = rules;
	uint64_t usable;

	while (rule->order != order)
		cr_assert(++rule < rules + BED_COUNT(rules),
			  "order %#lx has no trial", order);
	usable = rule->means & from->info->caps;
	/* An order among atomics holds where none can be sent. */
	if (!usable)
		cr_assert_lt(fi_inject_atomic(from->ep, &usable, 1,
					      bed_addr(from, to), 0, 0,
					      FI_UINT64, FI_SUM),
			     0);
	if (order == FI_ORDER_SAS) {
		race_sends(from, to, len);
		return;
	}
	for (size_t i = 0; i < 4; i++) {
		const struct trial trial = { from,	   to,
					     rule,	   means[i / 2],
					     means[i % 2], .len = len };
		bool has_send = rule->first == SENDS_TO ||
				rule->second == SENDS_TO;

		if (usable & trial.first_means && usable & trial.second_means &&
		    (!has_send || trial.first_means == trial.second_means))
			run(trial);
	}
}
