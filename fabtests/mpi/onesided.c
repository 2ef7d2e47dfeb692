/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The sections on one-sided calls: puts, gets, and what locks promise. */
#include <stdlib.h>
#include <string.h>

#include "common/payload.h"
#include "mpi/window.h"

#define WINDOW_SIZE (2 * FT_MIB)

/* Odd, so that nothing relies on alignment. */
#define PIECE_SIZE ((size_t)101)
#define PIECES ((size_t)40)

#define EXCLUSIVE_TURNS 10

static const size_t sizes[] = { 1, SMALL_SIZE, 3000, LARGE_SIZE, FT_MIB + 1 };

/* The payloads lie end to end in the window, with a guard after each. */
static size_t offset_of(size_t index)
{
	size_t offset = 0;

	while (index--)
		offset += sizes[index] + FT_GUARD_SIZE;
	return offset;
}

static struct message payload(const struct window *window, int source,
			      size_t index)
{
	return (struct message){ source, 0, sizes[index],
				 index * WINDOW_KINDS + window->kind };
}

static char *guarded_image(void)
{
	char *image = ft_alloc(1, offset_of(FT_ARRAY_SIZE(sizes)));

	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++)
		ft_guard_set(image + offset_of(i) + sizes[i]);
	return image;
}

static void consume_image(const struct job *job, const struct window *window,
			  int source, char *image)
{
	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++) {
		struct message message = payload(window, source, i);

		expect_bytes(job, &message, image + offset_of(i));
		expect(job, ft_guard_intact(image + offset_of(i) + sizes[i]),
		       "a transfer of %zu bytes went too far", sizes[i]);
	}
	free(image);
}

static void check_put(const struct job *job, const struct window *window)
{
	size_t total = offset_of(FT_ARRAY_SIZE(sizes));
	char *image = guarded_image(), *out = ft_alloc(1, total);
	int target = next_rank(job);

	window_store(job, window, image, total);
	epoch_begin(job, window);
	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++) {
		struct message message = payload(window, job->rank, i);

		message_fill(job, &message, out + offset_of(i));
		MPI_Put(out + offset_of(i), (int)sizes[i], MPI_BYTE, target,
			window_at(window, target, offset_of(i)), (int)sizes[i],
			MPI_BYTE, window->win);
	}
	epoch_end(job, window);
	window_load(job, window, image, total);
	consume_image(job, window, previous_rank(job), image);
	free(out);
}

static void check_get(const struct job *job, const struct window *window)
{
	size_t total = offset_of(FT_ARRAY_SIZE(sizes));
	char *image = guarded_image(), *own = ft_alloc(1, total);
	int target = next_rank(job);

	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++) {
		struct message message = payload(window, job->rank, i);

		message_fill(job, &message, own + offset_of(i));
	}
	window_store(job, window, own, total);
	epoch_begin(job, window);
	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++)
		MPI_Get(image + offset_of(i), (int)sizes[i], MPI_BYTE, target,
			window_at(window, target, offset_of(i)), (int)sizes[i],
			MPI_BYTE, window->win);
	epoch_end(job, window);
	consume_image(job, window, target, image);
	free(own);
}

/* Scatters a payload into every other piece, and gathers it again. */
static void check_strided(const struct job *job, const struct window *window)
{
	static const char gap[PIECE_SIZE];
	char pieces[PIECES][2][PIECE_SIZE] = { 0 };
	char joined[PIECES * PIECE_SIZE];
	struct message message = { job->rank, 0, sizeof(joined), PIECES };
	int target = next_rank(job);
	MPI_Aint start = window_at(window, target, 0);
	MPI_Datatype strided;

	MPI_Type_vector(PIECES, PIECE_SIZE, 2 * PIECE_SIZE, MPI_BYTE, &strided);
	MPI_Type_commit(&strided);
	window_store(job, window, pieces, sizeof(pieces));
	message_fill(job, &message, joined);
	epoch_begin(job, window);
	MPI_Put(joined, sizeof(joined), MPI_BYTE, target, start, 1, strided,
		window->win);
	epoch_end(job, window);

	memset(joined, 0, sizeof(joined));
	epoch_begin(job, window);
	MPI_Get(joined, sizeof(joined), MPI_BYTE, target, start, 1, strided,
		window->win);
	epoch_end(job, window);
	expect_bytes(job, &message, joined);
	MPI_Type_free(&strided);

	window_load(job, window, pieces, sizeof(pieces));
	for (size_t i = 0; i < PIECES; i++) {
		memcpy(joined + i * PIECE_SIZE, pieces[i][0], PIECE_SIZE);
		expect(job, !memcmp(pieces[i][1], gap, PIECE_SIZE),
		       "a strided put wrote into gap %zu", i);
	}
	message.source = previous_rank(job);
	expect_bytes(job, &message, joined);
}

/* A get and a put lose increments unless the lock keeps the others out. */
static void check_exclusion(const struct job *job, const struct window *window)
{
	MPI_Aint counter = window_at(window, 0, 0);
	int count = 0;

	window_store(job, window, &count, sizeof(count));
	MPI_Barrier(job->comm);
	for (int turn = 0; turn < EXCLUSIVE_TURNS; turn++) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
		MPI_Get(&count, 1, MPI_INT, 0, counter, 1, MPI_INT,
			window->win);
		MPI_Win_flush(0, window->win);
		count++;
		MPI_Put(&count, 1, MPI_INT, 0, counter, 1, MPI_INT,
			window->win);
		MPI_Win_unlock(0, window->win);
	}
	MPI_Barrier(job->comm);
	window_load(job, window, &count, sizeof(count));
	expect(job, job->rank || count == EXCLUSIVE_TURNS * job->ranks,
	       "%d increments under an exclusive lock came to %d",
	       EXCLUSIVE_TURNS * job->ranks, count);
}

/* What was flushed is in the target's memory before a later message comes. */
static void check_flush(const struct job *job, const struct window *window)
{
	int target = next_rank(job), source = previous_rank(job);

	epoch_begin(job, window);
	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++) {
		struct message message = { job->rank, 0, sizes[i], ~i };
		char *out = message_create(job, &message);

		MPI_Put(out, (int)sizes[i], MPI_BYTE, target,
			window_at(window, target, offset_of(i)), (int)sizes[i],
			MPI_BYTE, window->win);
		MPI_Win_flush(target, window->win);
		free(out);
		MPI_Sendrecv(NULL, 0, MPI_BYTE, target, 0, NULL, 0, MPI_BYTE,
			     source, 0, job->comm, MPI_STATUS_IGNORE);
		MPI_Win_sync(window->win);
		message.source = source;
		expect_bytes(job, &message, window->base + offset_of(i));
	}
	epoch_end(job, window);
}

static void check_window(const struct job *job, enum window_kind kind,
			 enum window_sync sync)
{
	struct window window = window_open(job, kind, sync, WINDOW_SIZE);

	check_put(job, &window);
	check_get(job, &window);
	check_strided(job, &window);
	check_accumulate(job, &window);
	check_update_order(job, &window);
	check_fetch_and_op(job, &window);
	check_compare_and_swap(job, &window);
	if (sync == BY_LOCK) {
		check_exclusion(job, &window);
		check_flush(job, &window);
	}
	window_close(&window);
}

void check_under_fence(const struct job *job)
{
	check_window(job, WINDOW_CREATED, BY_FENCE);
	if (!job->quick)
		check_window(job, WINDOW_ALLOCATED, BY_FENCE);
}

void check_under_lock(const struct job *job)
{
	check_window(job, WINDOW_CREATED, BY_LOCK);
	if (!job->quick)
		check_window(job, WINDOW_ALLOCATED, BY_LOCK);
}

/* A section of its own, since Open MPI 4.1's osc rdma hangs in it. */
void check_dynamic_window(const struct job *job)
{
	check_window(job, WINDOW_DYNAMIC, BY_LOCK);
}

/* It needs no network, but flags that choose one can take it away. */
void check_shared_window(const struct job *job)
{
	int *mine, *theirs, rank, ranks, next, unit;
	MPI_Aint size;
	MPI_Comm host;
	MPI_Win win;

	MPI_Comm_split_type(job->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
			    &host);
	MPI_Comm_rank(host, &rank);
	MPI_Comm_size(host, &ranks);
	next = (rank + 1) % ranks;
	MPI_Win_allocate_shared(sizeof(*mine), 1, MPI_INFO_NULL, host, &mine,
				&win);
	MPI_Win_shared_query(win, next, &size, &unit, &theirs);
	MPI_Win_fence(0, win);
	*mine = ~rank;
	MPI_Win_fence(0, win);
	expect(job, *theirs == ~next, "a neighbour's store did not show");
	MPI_Win_free(&win);
	MPI_Comm_free(&host);
}
