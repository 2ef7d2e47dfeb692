/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The atomic one-sided calls, from every rank at once. */
#include "mpi/check.h"

/* Calls that each rank aims at each other rank. */
#define ROUNDS ((size_t)8)

struct update {
	const char *name;
	MPI_Op op;
	MPI_Datatype type;
	size_t count;
};

/* Each update has a slot of this size in the window. */
#define SLOT_SIZE (24 * FT_KIB)

/* Small whole numbers, so that every order of operands gives the same bits. */
static void fill_operand(const struct update *update, int rank, void *operand)
{
	for (size_t i = 0; i < update->count; i++) {
		uint64_t seed = ft_scramble((uint64_t)rank) + i;
		int value = (int)(ft_scramble(seed) % 200) - 100;

		if (update->type == MPI_DOUBLE)
			((double *)operand)[i] = value;
		else if (update->type == MPI_FLOAT)
			((float *)operand)[i] = (float)value;
		else if (update->type == MPI_INT32_T)
			((int32_t *)operand)[i] = value;
		else
			((int64_t *)operand)[i] = value * INT64_C(0x100000001);
	}
}

/* Folds every rank's operand into @expected, which holds the first value. */
static void expect_reduction(const struct update *update, char *expected,
			     const char *found)
{
	char *operand = ft_alloc(1, SLOT_SIZE);

	for (int rank = 0; rank < job.ranks; rank++) {
		fill_operand(update, rank, operand);
		MPI_Reduce_local(operand, expected, (int)update->count,
				 update->type, update->op);
	}
	ft_expect(!memcmp(found, expected, SLOT_SIZE),
		  "accumulating %zu values with %s went wrong", update->count,
		  update->name);
	free(operand);
}

static void check_accumulate(void)
{
	/* The last is more than rdmastor takes in one atomic call. */
	const struct update updates[] = {
		{ "MPI_SUM", MPI_SUM, MPI_INT64_T, 1 },
		{ "MPI_SUM", MPI_SUM, MPI_INT32_T, 7 },
		{ "MPI_SUM", MPI_SUM, MPI_FLOAT, 100 },
		{ "MPI_BOR", MPI_BOR, MPI_INT32_T, 3 },
		{ "MPI_MIN", MPI_MIN, MPI_INT32_T, 33 },
		{ "MPI_MAX", MPI_MAX, MPI_DOUBLE, 33 },
		{ "MPI_BXOR", MPI_BXOR, MPI_INT64_T, 500 },
		{ "MPI_SUM", MPI_SUM, MPI_DOUBLE, 3000 },
	};
	size_t count = FT_ARRAY_SIZE(updates), total = count * SLOT_SIZE;
	char *first = ft_alloc(1, total), *buffer = ft_alloc(1, total);

	for (size_t i = 0; i < count; i++) {
		fill_operand(&updates[i], ~job.rank, first + i * SLOT_SIZE);
		fill_operand(&updates[i], job.rank, buffer + i * SLOT_SIZE);
	}
	window_store(first, total);
	epoch_begin();
	for (int target = 0; target < job.ranks; target++)
		for (size_t i = 0; i < count; i++)
			MPI_Accumulate(buffer + i * SLOT_SIZE,
				       (int)updates[i].count, updates[i].type,
				       target, window_at(target, i * SLOT_SIZE),
				       (int)updates[i].count, updates[i].type,
				       updates[i].op, win);
	epoch_end();
	window_load(buffer, total);
	for (size_t i = 0; i < count; i++)
		expect_reduction(&updates[i], first + i * SLOT_SIZE,
				 buffer + i * SLOT_SIZE);
	free(first);
	free(buffer);
}

/* One origin's updates of one place happen in the order of the calls. */
static void check_update_order(void)
{
	int64_t values[ROUNDS], seen[ROUNDS] = { 0 }, zero = 0;
	MPI_Aint place = window_at(job.next, 0);

	epoch_begin();
	for (size_t i = 0; i < ROUNDS; i++) {
		values[i] = (int64_t)ft_scramble(i + 1);
		MPI_Accumulate(&values[i], 1, MPI_INT64_T, job.next, place, 1,
			       MPI_INT64_T, MPI_REPLACE, win);
		MPI_Get_accumulate(&zero, 1, MPI_INT64_T, &seen[i], 1,
				   MPI_INT64_T, job.next, place, 1, MPI_INT64_T,
				   MPI_REPLACE, win);
	}
	epoch_end();
	for (size_t i = 0; i < ROUNDS; i++)
		ft_expect(seen[i] == values[i],
			  "swap %zu did not see the update before it", i);
}

/* Every ticket of this rank's counter went to one rank, and in rising order. */
static void expect_tickets(const int64_t *tickets)
{
	size_t total = (size_t)job.ranks * ROUNDS;
	bool *drawn = ft_alloc(total, sizeof(*drawn));

	for (size_t i = 0; i < total; i++) {
		size_t ticket = (size_t)tickets[i];

		ft_expect(ticket < total && !drawn[ticket],
			  "ticket %zu of %zu is wrong or was drawn twice",
			  ticket, total);
		ft_expect(i % ROUNDS == 0 || tickets[i] > tickets[i - 1],
			  "rank %zu drew its tickets out of order", i / ROUNDS);
		drawn[ticket] = true;
	}
	free(drawn);
}

/* Gives each target what the ranks fetched from it, ROUNDS values from each. */
static void return_to_targets(int64_t *fetched)
{
	MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, fetched, ROUNDS,
		     MPI_INT64_T, job.comm);
}

static void check_fetch_and_op(void)
{
	size_t total = (size_t)job.ranks * ROUNDS;
	int64_t *tickets = ft_alloc(total, sizeof(*tickets));
	int64_t counter = 0, one = 1;

	window_store(&counter, sizeof(counter));
	epoch_begin();
	for (size_t i = 0; i < total; i++) {
		int target = (int)(i / ROUNDS);

		MPI_Fetch_and_op(&one, &tickets[i], MPI_INT64_T, target,
				 window_at(target, 0), MPI_SUM, win);
	}
	epoch_end();
	window_load(&counter, sizeof(counter));
	ft_expect((size_t)counter == total, "%zu increments came to %zu", total,
		  (size_t)counter);
	return_to_targets(tickets);
	expect_tickets(tickets);
	free(tickets);
}

/* All claim each seat. One finds it vacant, and the others find that one. */
static void check_compare_and_swap(void)
{
	size_t total = (size_t)job.ranks * ROUNDS;
	int64_t *found = ft_alloc(total, sizeof(*found));
	int64_t seats[ROUNDS], vacant = -1, claim = job.rank;

	for (size_t i = 0; i < ROUNDS; i++)
		seats[i] = vacant;
	window_store(seats, sizeof(seats));
	epoch_begin();
	for (size_t i = 0; i < total; i++) {
		int target = (int)(i / ROUNDS);
		size_t offset = i % ROUNDS * sizeof(*seats);

		MPI_Compare_and_swap(&claim, &vacant, &found[i], MPI_INT64_T,
				     target, window_at(target, offset), win);
	}
	epoch_end();
	window_load(seats, sizeof(seats));
	return_to_targets(found);
	for (size_t i = 0; i < total; i++) {
		int64_t rank = (int64_t)(i / ROUNDS),
			winner = seats[i % ROUNDS];

		ft_expect(winner >= 0 && winner < job.ranks,
			  "nobody won seat %zu", i % ROUNDS);
		ft_expect(found[i] == (rank == winner ? vacant : winner),
			  "rank %d found %d in a seat that rank %d won",
			  (int)rank, (int)found[i], (int)winner);
	}
	free(found);
}

void check_updates(void)
{
	check_accumulate();
	check_update_order();
	check_fetch_and_op();
	check_compare_and_swap();
}
