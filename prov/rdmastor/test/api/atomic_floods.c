/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Many atomics at once: their order, their atomicity, and their credits. */
#include "api/sizes.h"
#include "bed/atomic.h"

#define FLOOD 150
#define INITIATORS 4
#define ROUNDS 25
#define MOST_WORDS (BED_ATOMIC_BYTES / 8)

/* Additions of 1 to the first few words of an array, of every size. */
struct stream {
	struct bed_node *from, *to;
	uint64_t *words, *ones;
	struct fi_rma_iov chunk;
	struct bed_op *ops[FLOOD];
	size_t counts[FLOOD];
};

static struct stream *new_stream(struct bed_node *from, struct bed_node *to)
{
	struct stream *stream = bed_zeros(sizeof(*stream));

	stream->from = from;
	stream->to = to;
	stream->words = bed_zeros(BED_ATOMIC_BYTES);
	stream->ones = bed_zeros(BED_ATOMIC_BYTES);
	for (size_t i = 0; i < MOST_WORDS; i++)
		stream->ones[i] = 1;
	stream->chunk = bed_register(to, stream->words, BED_ATOMIC_BYTES,
				     BED_REMOTE)
				->chunk;
	return stream;
}

static void post(struct stream *stream, size_t i)
{
	const size_t counts[] = { 1, 1, 1 + world_random(MOST_WORDS),
				  MOST_WORDS };
	struct bed_atomic atomic = {
		.family = world_random(3) ? BED_FETCH : BED_BASE,
		.type = FI_UINT64,
		.op = FI_SUM,
		.count = counts[world_random(BED_COUNT(counts))],
		.target = stream->chunk,
		.operand = stream->ones,
	};

	if (atomic.family == BED_FETCH)
		atomic.result = bed_zeros(8 * atomic.count);
	stream->counts[i] = atomic.count;
	stream->ops[i] = bed_atomic(stream->from, stream->to, atomic);
}

/* Each result shows all the operations before it, and none after. */
static void verify(const struct stream *stream)
{
	uint64_t *expected = bed_zeros(BED_ATOMIC_BYTES);

	for (size_t i = 0; i < FLOOD; i++) {
		bed_wait(stream->ops[i]);
		if (stream->ops[i]->buf)
			cr_assert_arr_eq(stream->ops[i]->buf, expected,
					 8 * stream->counts[i],
					 "operation %zu is out of order", i);
		for (size_t word = 0; word < stream->counts[i]; word++)
			expected[word]++;
	}
	bed_transfer(stream->from, stream->to, 0);
	cr_assert_arr_eq(stream->words, expected, BED_ATOMIC_BYTES);
}

static void flood_both_ways(void)
{
	struct bed_node *a = bed_open_atomic(), *b = bed_open_atomic();
	struct stream *out = new_stream(a, b), *back = new_stream(b, a);
	struct bed_op *recv = bed_recv(b, LARGE, 1);

	for (size_t i = 0; i < FLOOD; i++) {
		post(out, i);
		post(back, i);
		if (i == FLOOD / 2)
			bed_send(a, b, LARGE, 1, 1);
		if (!world_random(16))
			bed_poll();
	}
	verify(out);
	verify(back);
	bed_received(recv, LARGE, 1);
}

BED_TEST(atomic_floods, both_sides_flood_in_order_whatever_the_credits, 12)
{
	flood_both_ways();
	bed_set_minimum_credits();
	flood_both_ways();
}

BED_TEST(atomic_floods, no_two_fetch_the_same_value_through_any_key, 12)
{
	struct bed_node *first = bed_open_atomic();
	struct bed_node *doors[] = {
		first,
		bed_open(.hints = bed_hints_with(FI_ATOMIC), .sibling = first),
		bed_open_atomic(),
	};
	struct bed_op *ops[INITIATORS * ROUNDS];
	struct bed_node *initiators[INITIATORS];
	bool fetched[BED_COUNT(ops)] = { false };
	uint64_t *next = bed_zeros(8);
	struct fi_rma_iov chunks[3];

	chunks[0] = chunks[1] = bed_register(first, next, 8, BED_REMOTE)->chunk;
	chunks[2] = bed_register(doors[2], next, 8, BED_REMOTE)->chunk;
	for (size_t i = 0; i < INITIATORS; i++)
		initiators[i] = bed_open_atomic();
	for (size_t i = 0; i < BED_COUNT(ops); i++) {
		size_t door = world_random(BED_COUNT(doors));

		ops[i] = bed_add(initiators[i % INITIATORS], doors[door],
				 BED_FETCH, chunks[door], 1);
	}
	for (size_t i = 0; i < BED_COUNT(ops); i++) {
		uint64_t value = bed_fetched(ops[i]);

		cr_assert(value < BED_COUNT(ops) && !fetched[value]);
		fetched[value] = true;
	}
	cr_assert_eq(*next, BED_COUNT(ops));
}

static void serve_while_away(enum fi_progress progress)
{
	struct fi_info *hints = bed_hints_with(FI_ATOMIC);
	struct bed_node *a = bed_open_atomic(), *b;
	struct stream *stream;

	hints->domain_attr->data_progress = progress;
	b = bed_open(.hints = hints);
	stream = new_stream(a, b);
	b->away = true;
	for (size_t i = 0; i < FLOOD; i++)
		post(stream, i);
	bed_wait(stream->ops[FLOOD - 1]);
	b->away = false;
	verify(stream);
}

BED_TEST(atomic_floods, a_target_that_makes_no_calls_serves_them, 6)
{
	serve_while_away(FI_PROGRESS_AUTO);
	serve_while_away(FI_PROGRESS_MANUAL);
}

BED_TEST(atomic_floods, either_end_may_close_with_some_in_flight, 25)
{
	for (int closing = 0; closing < 2; closing++) {
		struct bed_node *a = bed_open_atomic(), *b = bed_open_atomic();
		struct stream *stream = new_stream(a, b);
		size_t succeeded = 0;

		for (size_t i = 0; i < FLOOD; i++)
			post(stream, i);
		bed_wait(stream->ops[world_random(10)]);
		bed_close(closing ? a : b);
		if (closing) {
			/* A close first delivers what is queued. */
			BED_UNTIL(stream->words[0] == FLOOD);
			continue;
		}
		for (size_t i = 0; i < FLOOD; i++)
			succeeded += !bed_result(stream->ops[i]);
		cr_assert_leq(succeeded, stream->words[0]);
	}
}
