/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The section in which threads share one communicator and one window. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/window.h"

#define THREADS 3

/* Each rank's part of the window. The previous rank's threads work on it. */
struct board {
	struct totals {
		int64_t accumulated;
		int64_t tickets;
		int64_t swapped;
	} totals;
	char areas[THREADS][LARGE_SIZE];
};

struct worker {
	const struct job *job;
	const struct window *window;
	pthread_t thread;
	int index;
	size_t rounds;
	int64_t ticket_sum;
};

static struct message message_of(const struct worker *worker, int source,
				 size_t round)
{
	static const size_t sizes[] = { SMALL_SIZE, LARGE_SIZE, 3000, 20000 };
	size_t index = (size_t)worker->index;

	return (struct message){ source, worker->index,
				 sizes[(round + index) % FT_ARRAY_SIZE(sizes)],
				 round * THREADS + index };
}

/* With the threads of the same index on the neighbouring ranks. */
static void exchange(const struct worker *worker, size_t round)
{
	const struct job *job = worker->job;
	struct message sent = message_of(worker, job->rank, round);
	struct message received = message_of(worker, previous_rank(job), round);
	char *out = message_create(job, &sent);
	MPI_Request request;

	MPI_Isend(out, (int)sent.size, MPI_BYTE, next_rank(job), sent.tag,
		  job->comm, &request);
	message_receive(job, &received);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	free(out);
}

static void put_and_get_back(const struct worker *worker, size_t round)
{
	const struct job *job = worker->job;
	struct message message = message_of(worker, job->rank, round);
	char *buffer = message_create(job, &message);
	int target = next_rank(job), size = (int)message.size;
	MPI_Aint area = window_at(worker->window, target,
				  offsetof(struct board, areas) +
					  (size_t)worker->index * LARGE_SIZE);
	MPI_Win win = worker->window->win;

	MPI_Put(buffer, size, MPI_BYTE, target, area, size, MPI_BYTE, win);
	MPI_Win_flush(target, win);
	memset(buffer, 0, message.size);
	MPI_Get(buffer, size, MPI_BYTE, target, area, size, MPI_BYTE, win);
	MPI_Win_flush(target, win);
	expect_bytes(job, &message, buffer);
	free(buffer);
}

/* Adds one to each total, in three ways. */
static void count_round(struct worker *worker)
{
	int target = next_rank(worker->job);
	MPI_Aint totals = window_at(worker->window, target, 0);
	MPI_Win win = worker->window->win;
	int64_t one = 1, ticket, guess, next, found = 0;

	MPI_Accumulate(&one, 1, MPI_INT64_T, target,
		       totals + (MPI_Aint)offsetof(struct totals, accumulated),
		       1, MPI_INT64_T, MPI_SUM, win);
	MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, target,
			 totals + (MPI_Aint)offsetof(struct totals, tickets),
			 MPI_SUM, win);
	do {
		guess = found;
		next = guess + 1;
		MPI_Compare_and_swap(&next, &guess, &found, MPI_INT64_T, target,
				     totals + (MPI_Aint)offsetof(struct totals,
								 swapped),
				     win);
		MPI_Win_flush(target, win);
	} while (found != guess);
	worker->ticket_sum += ticket;
}

/* The threads start at different steps, so that all kinds of call overlap. */
static void *work(void *argument)
{
	struct worker *worker = argument;

	for (size_t step = 0; step < 3 * worker->rounds; step++) {
		size_t kind = (step + (size_t)worker->index) % 3;

		if (kind == 0)
			exchange(worker, step / 3);
		else if (kind == 1)
			put_and_get_back(worker, step / 3);
		else
			count_round(worker);
	}
	return NULL;
}

void check_threads(const struct job *job)
{
	struct window window = window_open(job, WINDOW_CREATED, BY_LOCK,
					   sizeof(struct board));
	size_t rounds = job->quick ? 8 : 16;
	int64_t count = (int64_t)rounds * THREADS, ticket_sum = 0;
	struct worker workers[THREADS];
	struct totals totals;

	epoch_begin(job, &window);
	for (int i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ job, &window, .index = i,
					      .rounds = rounds };
		expect(job,
		       !pthread_create(&workers[i].thread, NULL, work,
				       &workers[i]),
		       "cannot start a thread");
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(workers[i].thread, NULL);
		ticket_sum += workers[i].ticket_sum;
	}
	epoch_end(job, &window);

	window_load(job, &window, &totals, sizeof(totals));
	expect(job,
	       totals.accumulated == count && totals.tickets == count &&
		       totals.swapped == count,
	       "%d increments came to %d accumulated, %d fetched and %d swapped",
	       (int)count, (int)totals.accumulated, (int)totals.tickets,
	       (int)totals.swapped);
	expect(job, ticket_sum == count * (count - 1) / 2,
	       "the threads did not draw each ticket once");
	window_close(&window);
}
