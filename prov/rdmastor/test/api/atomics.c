/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Atomics: every type, operation and form of call, against a model. */
#include <string.h>

#include "api/atomic_model.h"
#include "api/sizes.h"

#define ELEMENTS 48
#define GUARD 64
#define PIECES 4
#define DATA UINT64_C(0x8123456789abcdef)

static struct bed_node *a, *b;
static char *memory;
static struct fi_rma_iov chunk;

static void open_pair(void)
{
	a = bed_open_atomic();
	b = bed_open_atomic();
	memory = bed_zeros(BED_ATOMIC_BYTES + GUARD);
	chunk = bed_register(b, memory, BED_ATOMIC_BYTES + GUARD, BED_REMOTE)
			->chunk;
}

/* An operation, and what the target holds before and after it. */
struct trial {
	struct bed_atomic atomic;
	size_t len;
	char *before, *after;
};

static struct trial prepare(struct bed_atomic atomic)
{
	struct trial trial = { atomic, atomic.count * model_size(atomic.type),
			       model_elements(atomic.type, atomic.count),
			       NULL };

	trial.atomic.target = chunk;
	if (atomic.op != FI_ATOMIC_READ)
		trial.atomic.operand = model_elements(atomic.type,
						      atomic.count);
	trial.atomic.compare = model_elements(atomic.type, atomic.count);
	trial.atomic.result = bed_zeros(trial.len + GUARD);
	trial.after = memcpy(bed_zeros(trial.len), trial.before, trial.len);
	model_apply(&trial.atomic, trial.after);
	memcpy(memory, trial.before, trial.len);
	bed_fill(memory + trial.len, GUARD, 1);
	return trial;
}

static void verify(const struct trial *trial, struct bed_op *op)
{
	const struct bed_atomic *atomic = &trial->atomic;
	bool fetches = atomic->family != BED_BASE;

	cr_assert_eq(bed_wait(op)->flags,
		     FI_ATOMIC | (fetches ? FI_READ : FI_WRITE));
	if (fetches)
		model_check(atomic, atomic->result, trial->before,
			    "the result");
	else
		bed_transfer(a, b, 0);
	model_check(atomic, memory, trial->after, "the target");
	bed_check(memory + trial->len, GUARD, 1);
	bed_check_zeros((char *)atomic->result + trial->len, GUARD);
}

static void try_against_model(struct bed_atomic atomic)
{
	struct trial trial = prepare(atomic);

	verify(&trial, bed_atomic(a, b, trial.atomic));
}

static int query(const struct bed_atomic *atomic, uint64_t flags,
		 struct fi_atomic_attr *attr)
{
	static const uint64_t families[] = { 0, FI_FETCH_ATOMIC,
					     FI_COMPARE_ATOMIC };

	return fi_query_atomic(a->domain, atomic->type, atomic->op, attr,
			       families[atomic->family] | flags);
}

static size_t most_elements(const struct bed_atomic *atomic)
{
	return BED_ATOMIC_BYTES / model_size(atomic->type) /
	       (atomic->family == BED_COMPARE ? 2 : 1);
}

/* Returns whether it is valid. */
static bool works_if_valid(struct bed_atomic atomic)
{
	int expected = model_is_valid(&atomic) ? 0 : -FI_EOPNOTSUPP;
	struct fi_atomic_attr attr;
	size_t count;

	cr_assert(bed_atomic_valid(a, &atomic, &count) == expected &&
			  query(&atomic, 0, &attr) == expected,
		  "family %d, type %d, operation %d", atomic.family,
		  atomic.type, atomic.op);
	if (expected) {
		atomic.operand = atomic.compare = atomic.result = memory;
		atomic.target = chunk;
		cr_assert_eq(bed_try_atomic(a, b, &atomic, NULL), expected);
		return false;
	}
	cr_assert(count == most_elements(&atomic) && attr.count == count);
	cr_assert_eq(attr.size, model_size(atomic.type));
	try_against_model(atomic);
	return true;
}

BED_TEST(atomics, all_that_is_valid_follows_the_model_and_the_rest_is_refused,
	 3)
{
	struct bed_atomic atomic = { .count = ELEMENTS };
	struct fi_atomic_attr attr;
	size_t valid = 0;

	open_pair();
	cr_assert_lt(query(&atomic, FI_TAGGED, &attr), 0);
	cr_assert_lt(query(&atomic, FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC, &attr),
		     0);
	/* The last type and operation here do not exist. */
	for (; atomic.family < BED_FAMILIES; atomic.family++)
		for (atomic.type = 0; atomic.type <= MODEL_TYPES; atomic.type++)
			for (atomic.op = 0; atomic.op <= MODEL_OPS; atomic.op++)
				valid += works_if_valid(atomic);
	/* Integers, reals and complex numbers. */
	cr_assert_eq(valid, 10 * 30 + 3 * 23 + 3 * 15);
}

static struct bed_atomic usual(enum bed_family family, enum fi_datatype type,
			       size_t count)
{
	return (struct bed_atomic){
		.family = family,
		.type = type,
		.op = family == BED_COMPARE ? FI_CSWAP_NE : FI_SUM,
		.count = count,
	};
}

static void reach_the_count(struct bed_atomic atomic)
{
	struct trial beyond;

	atomic.count = most_elements(&atomic);
	try_against_model(atomic);
	beyond = prepare(atomic);
	beyond.atomic.count++;
	cr_assert_eq(bed_try_atomic(a, b, &beyond.atomic, NULL), -FI_EMSGSIZE);
	/* In bytes, this count wraps round to one element. */
	beyond.atomic.count = SIZE_MAX / model_size(atomic.type) + 2;
	if (beyond.atomic.count > 1)
		cr_assert_eq(bed_try_atomic(a, b, &beyond.atomic, NULL),
			     -FI_EMSGSIZE);
}

BED_TEST(atomics, the_valid_count_may_be_reached_but_not_passed, 3)
{
	open_pair();
	for (enum bed_family family = 0; family < BED_FAMILIES; family++) {
		reach_the_count(usual(family, FI_UINT8, 0));
		reach_the_count(usual(family, FI_INT64, 0));
		reach_the_count(usual(family, FI_LONG_DOUBLE_COMPLEX, 0));
	}
}

/* Uneven pieces of 32-bit elements, any of which may be empty. */
static void cut(struct fi_ioc *pieces, const void *array, size_t count)
{
	for (size_t i = 0; i < PIECES; i++) {
		size_t taken = i < PIECES - 1 ? world_random(count + 1) : count;

		pieces[i].count = taken;
		pieces[i].addr = memcpy(bed_zeros(4 * taken), array, 4 * taken);
		array = (const char *)array + 4 * taken;
		count -= taken;
	}
}

static void join(void *array, const struct fi_ioc *pieces)
{
	for (size_t i = 0; i < PIECES; i++)
		array = mempcpy(array, pieces[i].addr, 4 * pieces[i].count);
}

struct vectors {
	struct fi_ioc operands[PIECES], compares[PIECES], results[PIECES];
	struct fi_rma_ioc targets[PIECES];
};

static ssize_t call_plain(const struct bed_atomic *it, void *op)
{
	fi_addr_t to = bed_addr(a, b);

	if (it->family == BED_BASE)
		return fi_atomic(a->ep, it->operand, it->count, NULL, to,
				 chunk.addr, chunk.key, it->type, it->op, op);
	if (it->family == BED_FETCH)
		return fi_fetch_atomic(a->ep, it->operand, it->count, NULL,
				       it->result, NULL, to, chunk.addr,
				       chunk.key, it->type, it->op, op);
	return fi_compare_atomic(a->ep, it->operand, it->count, NULL,
				 it->compare, NULL, it->result, NULL, to,
				 chunk.addr, chunk.key, it->type, it->op, op);
}

static ssize_t call_vector(const struct bed_atomic *it, struct vectors *v,
			   void *op)
{
	fi_addr_t to = bed_addr(a, b);

	if (it->family == BED_BASE)
		return fi_atomicv(a->ep, v->operands, NULL, PIECES, to,
				  chunk.addr, chunk.key, it->type, it->op, op);
	if (it->family == BED_FETCH)
		return fi_fetch_atomicv(a->ep, v->operands, NULL, PIECES,
					v->results, NULL, PIECES, to,
					chunk.addr, chunk.key, it->type, it->op,
					op);
	return fi_compare_atomicv(a->ep, v->operands, NULL, PIECES, v->compares,
				  NULL, PIECES, v->results, NULL, PIECES, to,
				  chunk.addr, chunk.key, it->type, it->op, op);
}

static ssize_t call_message(const struct bed_atomic *it, struct vectors *v,
			    void *op)
{
	const struct fi_msg_atomic msg = { v->operands, NULL,
					   PIECES,	bed_addr(a, b),
					   v->targets,	PIECES,
					   it->type,	it->op,
					   op,		0 };

	if (it->family == BED_BASE)
		return fi_atomicmsg(a->ep, &msg, 0);
	if (it->family == BED_FETCH)
		return fi_fetch_atomicmsg(a->ep, &msg, v->results, NULL, PIECES,
					  0);
	return fi_compare_atomicmsg(a->ep, &msg, v->compares, NULL, PIECES,
				    v->results, NULL, PIECES, 0);
}

/* Each piece of the target gets a key that reaches it alone. */
static void cut_target(struct fi_rma_ioc *targets, size_t count)
{
	char *at = memory;

	for (size_t i = 0; i < PIECES; i++) {
		size_t spare = count - (PIECES - i);
		size_t taken = 1 + (i < PIECES - 1 ? world_random(spare + 1) :
						     spare);

		targets[i] = (struct fi_rma_ioc){
			(uintptr_t)at, taken,
			bed_register(b, at, 4 * taken, BED_REMOTE)->chunk.key
		};
		at += 4 * taken;
		count -= taken;
	}
}

static void call_with_vectors(struct bed_atomic atomic,
			      ssize_t (*call)(const struct bed_atomic *,
					      struct vectors *, void *))
{
	struct trial trial = prepare(atomic);
	struct bed_op *op = bed_op();
	struct vectors kept, given;

	cut(kept.operands, trial.atomic.operand, atomic.count);
	cut(kept.compares, trial.atomic.compare, atomic.count);
	cut(kept.results, trial.atomic.result, atomic.count);
	cut_target(kept.targets, atomic.count);
	given = kept;
	BED_POST(call(&trial.atomic, &given, op));
	/* The lists are the caller's again as soon as the call returns. */
	explicit_bzero(&given, sizeof(given));
	bed_wait(op);
	join(trial.atomic.result, kept.results);
	verify(&trial, op);
}

static void call_in_every_form(size_t count)
{
	for (enum bed_family family = 0; family < BED_FAMILIES; family++) {
		struct bed_atomic atomic = usual(family, FI_INT32, count);
		struct bed_op *op = bed_op();
		struct trial trial;

		if (!count)
			atomic.count = most_elements(&atomic);
		trial = prepare(atomic);
		BED_POST(call_plain(&trial.atomic, op));
		verify(&trial, op);
		call_with_vectors(atomic, call_vector);
		call_with_vectors(atomic, call_message);
	}
}

BED_TEST(atomics, plain_vector_and_message_forms_agree, 12)
{
	open_pair();
	WITH_SIZES(call_in_every_form, PIECES, ELEMENTS, 0);
}

static void inject(enum bed_family family, size_t len, bool with_flag)
{
	struct trial trial = prepare(usual(family, FI_UINT8, len));
	struct bed_atomic *atomic = &trial.atomic;
	struct bed_op *op = NULL;

	atomic->flags = FI_INJECT;
	if (with_flag)
		op = bed_atomic(a, b, *atomic);
	else
		BED_POST(fi_inject_atomic(a->ep, atomic->operand, len,
					  bed_addr(a, b), chunk.addr, chunk.key,
					  atomic->type, atomic->op));
	memset((void *)atomic->operand, 0xee, len);
	memset((void *)atomic->compare, 0xee, len);
	if (op) {
		verify(&trial, op);
	} else {
		bed_transfer(a, b, 0);
		model_check(atomic, memory, trial.after, "the target");
	}
}

BED_TEST(atomics, injected_operands_are_free_on_return, 6)
{
	/* With no connection yet, the operands have to wait. */
	for (enum bed_family family = 0; family < BED_FAMILIES; family++) {
		open_pair();
		inject(family, INJECT_SIZE, true);
		inject(family, 1, true);
	}
	open_pair();
	inject(BED_BASE, INJECT_SIZE, false);
	inject(BED_BASE, 1, false);
	cr_assert_eq(fi_inject_atomic(a->ep, memory, INJECT_SIZE + 1,
				      bed_addr(a, b), chunk.addr, chunk.key,
				      FI_UINT8, FI_SUM),
		     -FI_EMSGSIZE);
}

BED_TEST(atomics, cq_data_follows_the_change_and_takes_no_receive, 6)
{
	struct bed_op *recv;

	open_pair();
	recv = bed_recv_untagged(b, 8);
	for (size_t round = 1; round <= 3; round++) {
		struct trial trial = prepare(usual(BED_BASE, FI_DOUBLE, 100));
		struct bed_op *op;

		trial.atomic.flags = FI_REMOTE_CQ_DATA;
		trial.atomic.data = DATA + round;
		op = bed_atomic(a, b, trial.atomic);
		BED_UNTIL(b->remote_writes == round);
		model_check(&trial.atomic, memory, trial.after, "the target");
		cr_assert_eq(b->remote_write.flags,
			     FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		cr_assert_eq(b->remote_write.data, DATA + round);
		verify(&trial, op);
	}
	try_against_model(usual(BED_BASE, FI_DOUBLE, 1));
	cr_assert(b->remote_writes == 3 && !recv->done);
}

static void *misaligned_copy(const void *from, size_t len)
{
	return memcpy((char *)bed_zeros(len + 1) + 1, from, len);
}

/* MPI does not align a window's elements, nor a packed buffer's. */
BED_TEST(atomics, nothing_need_be_aligned, 3)
{
	open_pair();
	for (enum fi_datatype type = 0; type < MODEL_TYPES; type++) {
		struct trial trial =
			prepare(usual(BED_COMPARE, type, ELEMENTS));
		struct bed_atomic odd = trial.atomic;

		memmove(memory + 1, memory, trial.len);
		odd.target.addr++;
		odd.operand = misaligned_copy(odd.operand, trial.len);
		odd.compare = misaligned_copy(odd.compare, trial.len);
		odd.result = misaligned_copy(odd.result, trial.len);
		bed_wait(bed_atomic(a, b, odd));
		memmove(memory, memory + 1, trial.len);
		model_check(&odd, memory, trial.after, "the target");
		model_check(&odd, memcpy(memory, odd.result, trial.len),
			    trial.before, "the result");
	}
}

/* The key's addresses run on through pieces that lie anywhere. */
static void reach_scattered_region(int sharing, size_t first_len)
{
	char *pages = bed_pages(5, sharing);
	const struct iovec pieces[] = { { pages + 5 * PAGE - first_len,
					  first_len },
					{ pages, PAGE },
					{ pages + 2 * PAGE, 64 } };
	size_t len = bed_pieces_len(pieces, 3);
	struct bed_atomic atomic = {
		.family = BED_FETCH,
		.type = FI_UINT64,
		.op = FI_ATOMIC_WRITE,
		.count = len / 8,
		.target = bed_register_pieces(b, pieces, 3, BED_REMOTE)->chunk,
		.operand = bed_pattern(len, 2),
		.result = bed_zeros(len),
	};

	bed_fill_pieces(pieces, 3, 1);
	bed_wait(bed_atomic(a, b, atomic));
	bed_check(atomic.result, len, 1);
	bed_check_pieces(pieces, 3, 2);
	bed_check_zeros(pages + PAGE, PAGE);
	bed_check_zeros(pages + 2 * PAGE + 64, 3 * PAGE - 64 - first_len);
	bed_check_remote(a, b, &atomic.target, 1, 2);
}

BED_WINDOW_TEST(atomics, a_scattered_region_is_reached_through_its_one_key, 3)
{
	open_pair();
	reach_scattered_region(MAP_SHARED, PAGE);
	reach_scattered_region(MAP_PRIVATE, PAGE);
	reach_scattered_region(MAP_PRIVATE, 24);
}

BED_TEST(atomics, an_endpoint_reaches_its_own_memory, 3)
{
	open_pair();
	a = b;
	for (enum bed_family family = 0; family < BED_FAMILIES; family++)
		try_against_model(usual(family, FI_FLOAT, ELEMENTS));
}
