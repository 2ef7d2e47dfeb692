/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sections on which receive gets which message. */
#include <stdlib.h>

#include "common/payload.h"
#include "mpi/check.h"

#define SERIES_LENGTH 48

struct pending {
	char *buffer;
	MPI_Request request;
};

/* A small message must not overtake the slower large one before it. */
static size_t mixed_size(size_t number)
{
	static const size_t sizes[] = { LARGE_SIZE, SMALL_SIZE, 20000, 0,
					3000 };

	return sizes[number % FT_ARRAY_SIZE(sizes)];
}

static struct message in_series(int source, size_t number)
{
	return (struct message){ source, (int)number, mixed_size(number),
				 number };
}

static void start_send(const struct job *job, const struct message *message,
		       int destination, struct pending *send)
{
	send->buffer = message_create(job, message);
	MPI_Isend(send->buffer, (int)message->size, MPI_BYTE, destination,
		  message->tag, job->comm, &send->request);
}

static void finish_sends(struct pending *sends, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		MPI_Wait(&sends[i].request, MPI_STATUS_IGNORE);
		free(sends[i].buffer);
	}
}

static void receive_from_all(const struct job *job)
{
	size_t *received = ft_alloc((size_t)job->ranks, sizeof(*received));
	char *buffer = ft_alloc(1, LARGE_SIZE);

	for (int i = 0; i < (job->ranks - 1) * SERIES_LENGTH; i++) {
		int source = i % job->ranks;
		struct message message;
		MPI_Status status;

		/* Name the source now and then, if it has more to send. */
		if (i % 3 || !source || received[source] == SERIES_LENGTH)
			source = MPI_ANY_SOURCE;
		MPI_Recv(buffer, (int)LARGE_SIZE, MPI_BYTE, source, MPI_ANY_TAG,
			 job->comm, &status);
		expect(job,
		       source == MPI_ANY_SOURCE || source == status.MPI_SOURCE,
		       "a receive from rank %d got a message from rank %d",
		       source, status.MPI_SOURCE);

		source = status.MPI_SOURCE;
		expect(job, source > 0 && source < job->ranks,
		       "a message came from rank %d", source);
		message = in_series(source, received[source]++);
		expect_envelope(job, &message, &status);
		expect_bytes(job, &message, buffer);
	}
	free(buffer);
	free(received);
}

/* All send to rank 0, where each one's messages must keep their order. */
void check_wildcards(const struct job *job)
{
	struct pending sends[SERIES_LENGTH];

	if (job->rank == 0) {
		receive_from_all(job);
		return;
	}
	for (size_t i = 0; i < SERIES_LENGTH; i++) {
		struct message message = in_series(job->rank, i);

		start_send(job, &message, 0, &sends[i]);
	}
	finish_sends(sends, SERIES_LENGTH);
}

/* Every receive fits every message, so the oldest must win, exact or not. */
void check_posting_order(const struct job *job)
{
	struct pending receives[SERIES_LENGTH];

	for (size_t i = 0; i < SERIES_LENGTH; i++) {
		receives[i].buffer = receive_buffer(mixed_size(i));
		MPI_Irecv(receives[i].buffer, (int)mixed_size(i), MPI_BYTE,
			  i & 1 ? MPI_ANY_SOURCE : job->partner,
			  i & 2 ? MPI_ANY_TAG : 0, job->comm,
			  &receives[i].request);
	}
	/* A signal would match a wildcard; a collective's traffic cannot. */
	MPI_Barrier(job->comm);

	for (size_t i = 0; i < SERIES_LENGTH; i++) {
		struct message message = { job->rank, 0, mixed_size(i), i };

		message_send(job, &message, job->partner);
	}
	for (size_t i = 0; i < SERIES_LENGTH; i++) {
		struct message message = { job->partner, 0, mixed_size(i), i };
		MPI_Status status;

		MPI_Wait(&receives[i].request, &status);
		message_consume(job, &message, receives[i].buffer, &status);
	}
}

static bool cancel(MPI_Request *request, MPI_Status *status)
{
	int cancelled;

	MPI_Cancel(request);
	MPI_Wait(request, status);
	MPI_Test_cancelled(status, &cancelled);
	return cancelled;
}

/* The message must pass the cancelled receive by, and go to the next. */
static void cancel_in_time(const struct job *job, const struct message *message,
			   int source)
{
	char *abandoned = ft_alloc(1, message->size);
	MPI_Request request;
	MPI_Status status;

	ft_guard_set(abandoned);
	MPI_Irecv(abandoned, (int)message->size, MPI_BYTE, source, message->tag,
		  job->comm, &request);
	expect(job, cancel(&request, &status),
	       "an unmatched receive was not cancelled");
	signal_partner(job);
	message_receive(job, message);
	expect(job, ft_guard_intact(abandoned),
	       "a cancelled receive's buffer was written");
	free(abandoned);
}

/* Either outcome is lawful once the message is here, but it must not be lost.
 */
static void cancel_late(const struct job *job, const struct message *message)
{
	char *buffer = receive_buffer(message->size);
	MPI_Request request;
	MPI_Status status;

	MPI_Probe(job->partner, message->tag, job->comm, MPI_STATUS_IGNORE);
	MPI_Irecv(buffer, (int)message->size, MPI_BYTE, job->partner,
		  message->tag, job->comm, &request);
	if (cancel(&request, &status))
		MPI_Recv(buffer, (int)message->size, MPI_BYTE, job->partner,
			 message->tag, job->comm, &status);
	message_consume(job, message, buffer, &status);
}

void check_cancel(const struct job *job)
{
	for (size_t i = 0; i < 8; i++) {
		size_t size = i & 2 ? LARGE_SIZE : SMALL_SIZE;
		struct message first = { sender_of_turn(job, i), 0, size,
					 2 * i };
		struct message second = { first.source, 1, size, 2 * i + 1 };

		if (first.source == job->rank) {
			await_partner(job);
			message_send(job, &first, job->partner);
			message_send(job, &second, job->partner);
		} else {
			cancel_in_time(job, &first,
				       i & 4 ? MPI_ANY_SOURCE : job->partner);
			cancel_late(job, &second);
		}
	}
}

/* A provider that lets waiting sends hold its credits never sends the last. */
static void last_first(const struct job *job, int sender, size_t size)
{
	size_t count = job->quick ? 100 : 3000;
	struct pending *sends = ft_alloc(count, sizeof(*sends));

	for (size_t i = 0; i < count; i++) {
		size_t number = sender == job->rank ? i :
						      (i + count - 1) % count;
		struct message message = { sender, (int)number, size, number };

		if (sender == job->rank)
			start_send(job, &message, job->partner, &sends[i]);
		else
			message_receive(job, &message);
	}
	if (sender == job->rank)
		finish_sends(sends, count);
	free(sends);
}

void check_unexpected(const struct job *job)
{
	last_first(job, sender_of_turn(job, 0), SMALL_SIZE);
	last_first(job, sender_of_turn(job, 1), LARGE_SIZE);
}
