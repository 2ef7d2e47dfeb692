/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sections on which receive gets which message. */
#include "mpi/check.h"

#define SERIES_LENGTH 48

/* A small message must not overtake the slower large one before it. */
static struct message in_series(int source, int tag, int number)
{
	static const size_t sizes[] = { LARGE_SIZE, SMALL_SIZE, 20000, 0,
					3000 };

	return (struct message){ source, tag,
				 sizes[(size_t)number % FT_ARRAY_SIZE(sizes)],
				 (size_t)number };
}

static void receive_from_all(void)
{
	int *received = ft_alloc((size_t)job.ranks, sizeof(*received));
	char *buffer = ft_alloc(1, LARGE_SIZE);

	for (int i = 0; i < (job.ranks - 1) * SERIES_LENGTH; i++) {
		int source = i % job.ranks;
		struct message message;
		MPI_Status status;

		/* Name the source now and then, if it has more to send. */
		if (i % 3 || !source || received[source] == SERIES_LENGTH)
			source = MPI_ANY_SOURCE;
		MPI_Recv(buffer, (int)LARGE_SIZE, MPI_BYTE, source, MPI_ANY_TAG,
			 job.comm, &status);
		ft_expect(source == MPI_ANY_SOURCE ||
				  source == status.MPI_SOURCE,
			  "a receive from rank %d got a message from rank %d",
			  source, status.MPI_SOURCE);

		source = status.MPI_SOURCE;
		ft_expect(source > 0 && source < job.ranks,
			  "a message came from rank %d", source);
		message = in_series(source, received[source], received[source]);
		received[source]++;
		expect_envelope(message, &status);
		expect_bytes(message, buffer);
	}
	free(buffer);
	free(received);
}

/* All send to rank 0, where each one's messages must keep their order. */
void check_wildcards(void)
{
	struct request sends[SERIES_LENGTH];

	if (job.rank == 0) {
		receive_from_all();
		return;
	}
	for (int i = 0; i < SERIES_LENGTH; i++)
		sends[i] = start_send(in_series(job.rank, i, i), 0);
	for (int i = 0; i < SERIES_LENGTH; i++)
		finish_send(&sends[i]);
}

/* Every receive fits every message, so the oldest must win, exact or not. */
void check_posting_order(void)
{
	struct request receives[SERIES_LENGTH];

	for (int i = 0; i < SERIES_LENGTH; i++)
		receives[i] = start_receive(in_series(job.partner, 0, i),
					    i & 1 ? MPI_ANY_SOURCE :
						    job.partner,
					    i & 2 ? MPI_ANY_TAG : 0);
	/* A signal would match a wildcard; a collective's traffic cannot. */
	MPI_Barrier(job.comm);
	for (int i = 0; i < SERIES_LENGTH; i++)
		message_send(in_series(job.rank, 0, i), job.partner);
	for (int i = 0; i < SERIES_LENGTH; i++)
		finish_receive(&receives[i]);
}

static bool cancel(struct request *receive, MPI_Status *status)
{
	int cancelled;

	MPI_Cancel(&receive->handle);
	MPI_Wait(&receive->handle, status);
	MPI_Test_cancelled(status, &cancelled);
	return cancelled;
}

/* The message must pass the cancelled receive by, and go to the next. */
static void cancel_in_time(struct message message, int source)
{
	struct request receive = { .buffer = ft_alloc(1, message.size) };
	MPI_Status status;

	ft_guard_set(receive.buffer);
	MPI_Irecv(receive.buffer, (int)message.size, MPI_BYTE, source,
		  message.tag, job.comm, &receive.handle);
	ft_expect(cancel(&receive, &status),
		  "an unmatched receive was not cancelled");
	signal_partner();
	message_receive(message);
	ft_expect(ft_guard_intact(receive.buffer),
		  "a cancelled receive's buffer was written");
	free(receive.buffer);
}

/* Once the message is here either outcome is lawful, but not to lose it. */
static void cancel_late(struct message message)
{
	struct request receive;
	MPI_Status status;

	MPI_Probe(job.partner, message.tag, job.comm, MPI_STATUS_IGNORE);
	receive = start_receive(message, job.partner, message.tag);
	if (cancel(&receive, &status))
		MPI_Recv(receive.buffer, (int)message.size, MPI_BYTE,
			 job.partner, message.tag, job.comm, &status);
	message_consume(message, receive.buffer, &status);
}

void check_cancel(void)
{
	for (size_t i = 0; i < 8; i++) {
		size_t size = i & 2 ? LARGE_SIZE : SMALL_SIZE;
		struct message first = { sender_of_turn(i), 0, size, 2 * i };
		struct message second = { first.source, 1, size, 2 * i + 1 };

		if (first.source == job.rank) {
			await_partner();
			message_send(first, job.partner);
			message_send(second, job.partner);
		} else {
			cancel_in_time(first,
				       i & 4 ? MPI_ANY_SOURCE : job.partner);
			cancel_late(second);
		}
	}
}

/* A provider that lets waiting sends hold its credits never sends the last. */
static void last_first(int sender, size_t size)
{
	size_t count = job.quick ? 100 : 3000;
	struct request *sends = ft_alloc(count, sizeof(*sends));

	for (size_t i = 0; i < count; i++) {
		size_t number = sender == job.rank ? i :
						     (i + count - 1) % count;
		struct message message = { sender, (int)number, size, number };

		if (sender == job.rank)
			sends[i] = start_send(message, job.partner);
		else
			message_receive(message);
	}
	for (size_t i = 0; i < count && sender == job.rank; i++)
		finish_send(&sends[i]);
	free(sends);
}

void check_unexpected(void)
{
	last_first(sender_of_turn(0), SMALL_SIZE);
	last_first(sender_of_turn(1), LARGE_SIZE);
}
