/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Atomics that must be refused: they change nothing, and break nothing. */
#include "api/sizes.h"
#include "bed/atomic.h"

#define LEN 256

static struct bed_node *a, *b;
static char *memory;

/* An unmatched large send would fail if the connection were to break. */
static struct bed_op *witness;

static void open_pair(void)
{
	a = bed_open_atomic();
	b = bed_open_atomic();
	memory = bed_pattern(3 * LEN, 1);
	witness = bed_send(a, b, LARGE, 1, 1);
}

static void assert_unharmed(void)
{
	bed_received(bed_recv(b, LARGE, 1), LARGE, 1);
	bed_wait(witness);
	bed_check(memory, 3 * LEN, 1);
}

static struct bed_region *expose(uint64_t access)
{
	return bed_register(b, memory + LEN, LEN, access);
}

static struct bed_atomic overwrite(enum bed_family family,
				   struct fi_rma_iov target)
{
	return (struct bed_atomic){
		.family = family,
		.type = FI_UINT64,
		.op = family == BED_COMPARE ? FI_CSWAP_NE : FI_ATOMIC_WRITE,
		.count = target.len / 8,
		.target = target,
		.operand = bed_pattern(target.len, 2),
		.compare = bed_zeros(target.len),
		.result = bed_zeros(target.len),
	};
}

static void assert_refused(struct bed_atomic atomic)
{
	struct bed_op *op = bed_atomic(a, b, atomic);

	bed_refused(op);
	cr_assert(op->entry.flags & FI_ATOMIC);
	bed_check_zeros(atomic.result, atomic.target.len);
}

static void assert_all_refused(uint64_t addr, size_t len, uint64_t key)
{
	const struct fi_rma_iov target = { addr, len, key };

	for (enum bed_family family = 0; family < BED_FAMILIES; family++)
		assert_refused(overwrite(family, target));
}

BED_WINDOW_TEST(atomic_guards, a_wrong_key_or_range_is_refused, 3)
{
	struct bed_region *closed;
	struct fi_rma_iov it;

	open_pair();
	it = expose(BED_REMOTE)->chunk;
	assert_all_refused(it.addr, 8, it.key ^ 1);
	assert_all_refused(it.addr, 8, it.key ^ UINT64_C(1) << 32);
	assert_all_refused(it.addr, 8, 0);
	assert_all_refused(it.addr, 8, FI_KEY_NOTAVAIL);
	assert_all_refused(it.addr - 8, 16, it.key);
	assert_all_refused(it.addr, LEN + 8, it.key);
	assert_all_refused(it.addr + LEN, 8, it.key);
	assert_all_refused(0, 8, it.key);
	assert_all_refused(UINT64_MAX - 7, 16, it.key);
	/* Its last element has only half its bytes inside. */
	assert_all_refused(
		it.addr, LEN,
		bed_register(b, memory + LEN, LEN - 4, BED_REMOTE)->chunk.key);

	closed = bed_register(b, memory, LEN, BED_REMOTE);
	bed_wait(bed_add(a, b, BED_FETCH, closed->chunk, 0));
	bed_deregister(closed);
	assert_all_refused(closed->chunk.addr, 8, closed->chunk.key);
	assert_unharmed();
}

BED_TEST(atomic_guards, each_family_needs_its_rights, 3)
{
	struct fi_rma_iov readable, writable;
	struct bed_atomic read;

	open_pair();
	readable = expose(FI_REMOTE_READ)->chunk;
	writable = expose(FI_REMOTE_WRITE)->chunk;
	assert_all_refused(readable.addr, LEN, readable.key);
	assert_refused(overwrite(BED_FETCH, writable));
	assert_refused(overwrite(BED_COMPARE, writable));
	bed_wait(bed_add(a, b, BED_BASE, writable, 0));

	read = overwrite(BED_FETCH, writable);
	read.op = FI_ATOMIC_READ;
	assert_refused(read);
	read.target = readable;
	bed_wait(bed_atomic(a, b, read));
	cr_assert_arr_eq(read.result, memory + LEN, LEN);
	assert_unharmed();
}

/* A store, even of the same value, would be a segmentation fault. */
BED_TEST(atomic_guards, read_only_memory_may_be_read, 1)
{
	char *page = bed_pages(1, MAP_PRIVATE);
	struct bed_atomic read;

	open_pair();
	bed_fill(page, PAGE, 3);
	cr_assert(!mprotect(page, PAGE, PROT_READ));
	read = overwrite(BED_FETCH,
			 bed_register(b, page, PAGE, FI_REMOTE_READ)->chunk);
	read.op = FI_ATOMIC_READ;
	bed_wait(bed_atomic(a, b, read));
	bed_check(read.result, PAGE, 3);
	assert_unharmed();
}

BED_TEST(atomic_guards, an_element_may_not_straddle_two_pieces, 3)
{
	struct fi_rma_iov it;

	open_pair();
	it = bed_register_pieces(b,
				 (struct iovec[]){ { memory, 20 },
						   { memory + LEN, 12 } },
				 2, BED_REMOTE)
		     ->chunk;
	assert_all_refused(it.addr, it.len, it.key);
	assert_unharmed();
}

static struct fi_msg_atomic message_to(const struct fi_rma_ioc *targets,
				       size_t count)
{
	struct fi_ioc *operand = bed_zeros(sizeof(*operand));

	*operand = (struct fi_ioc){ bed_pattern(8 * count, 2), count };
	return (struct fi_msg_atomic){ operand,	  NULL,
				       1,	  bed_addr(a, b),
				       targets,	  count,
				       FI_UINT64, FI_ATOMIC_WRITE,
				       bed_op(),  0 };
}

BED_TEST(atomic_guards, a_refusal_is_whole_and_reported_unasked, 3)
{
	struct fi_rma_ioc targets[2];
	struct fi_msg_atomic msg;
	struct fi_rma_iov it;

	open_pair();
	it = expose(BED_REMOTE)->chunk;
	targets[0] = (struct fi_rma_ioc){ it.addr, 1, it.key };
	targets[1] = (struct fi_rma_ioc){ it.addr + LEN, 1, it.key };
	msg = message_to(targets, 2);
	BED_POST(fi_atomicmsg(a->ep, &msg, FI_REMOTE_CQ_DATA));
	bed_refused(msg.context);

	BED_POST(fi_inject_atomic(a->ep, memory, 1, bed_addr(a, b), it.addr - 8,
				  it.key, FI_UINT64, FI_SUM));
	BED_UNTIL(a->anonymous_errors == 1);
	assert_unharmed();
	cr_assert_eq(b->remote_writes, 0);
}

BED_TEST(atomic_guards, bad_arguments_are_refused_at_the_call, 1)
{
	struct fi_rma_ioc targets[5];
	struct fi_ioc pieces[5];
	struct fi_msg_atomic msg;
	struct bed_atomic atomic;
	struct fi_rma_iov it;

	open_pair();
	it = expose(BED_REMOTE)->chunk;
	for (size_t i = 0; i < 5; i++) {
		targets[i] = (struct fi_rma_ioc){ it.addr, 1, it.key };
		pieces[i] = (struct fi_ioc){ bed_pattern(8, 2), 1 };
	}
	msg = message_to(targets, 2);
	cr_expect_eq(fi_atomicmsg(a->ep, NULL, 0), -FI_EINVAL);
	cr_expect_eq(fi_atomicmsg(a->ep, &msg, FI_TRIGGER), -FI_EBADFLAGS);
	cr_expect_eq(fi_atomicmsg(a->ep, &msg, FI_TAGGED), -FI_EBADFLAGS);
	/* Each of these has one list shorter than the others. */
	cr_expect_eq(fi_fetch_atomicmsg(a->ep, &msg, pieces, NULL, 1, 0),
		     -FI_EINVAL);
	msg.op = FI_CSWAP_NE;
	cr_expect_eq(fi_compare_atomicmsg(a->ep, &msg, pieces, NULL, 1, pieces,
					  NULL, 2, 0),
		     -FI_EINVAL);
	msg.op = FI_SUM;
	msg.rma_iov_count = 1;
	cr_expect_eq(fi_atomicmsg(a->ep, &msg, 0), -FI_EINVAL);

	msg = message_to(targets, 5);
	cr_expect_eq(fi_atomicmsg(a->ep, &msg, 0), -FI_EINVAL);
	cr_expect_eq(fi_atomicv(a->ep, pieces, NULL, 5, msg.addr, it.addr,
				it.key, FI_UINT64, FI_SUM, NULL),
		     -FI_EINVAL);
	cr_expect_eq(fi_atomicv(a->ep, pieces, NULL, 1, msg.addr + 1, it.addr,
				it.key, FI_UINT64, FI_SUM, NULL),
		     -FI_EINVAL);

	atomic = overwrite(BED_COMPARE, it);
	cr_expect_eq(bed_try_atomic(bed_open_rma(), b, &atomic, NULL),
		     -FI_EOPNOTSUPP);
	atomic.compare = NULL;
	cr_expect_eq(bed_try_atomic(a, b, &atomic, NULL), -FI_EINVAL);
	atomic.family = BED_FETCH;
	atomic.op = FI_SUM;
	atomic.result = NULL;
	cr_expect_eq(bed_try_atomic(a, b, &atomic, NULL), -FI_EINVAL);
	atomic.family = BED_BASE;
	atomic.operand = NULL;
	cr_expect_eq(bed_try_atomic(a, b, &atomic, NULL), -FI_EINVAL);
	assert_unharmed();
}

BED_TEST(atomic_guards, none_changes_a_region_once_it_is_closed, 25)
{
	uint64_t *word = bed_zeros(8), at_close;
	struct bed_region *region;
	struct bed_op *ops[60];

	open_pair();
	region = bed_register(b, word, 8, BED_REMOTE);
	for (size_t i = 0; i < BED_COUNT(ops); i++)
		ops[i] = bed_add(a, b, world_random(2), region->chunk, 1);
	bed_wait(ops[world_random(10)]);
	bed_deregister(region);
	at_close = *word;
	for (size_t i = 0; i < BED_COUNT(ops); i++)
		cr_assert_eq(bed_result(ops[i]), i < at_close ? 0 : FI_EACCES);
	cr_assert_eq(*word, at_close);
	assert_unharmed();
}
