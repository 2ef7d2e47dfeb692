/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sections on the delivery of single messages. */
#include <stdlib.h>

#include "common/payload.h"
#include "mpi/check.h"

/* Every rank sends to the next while it receives from the one before. */
void check_sizes(const struct job *job)
{
	int next = (job->rank + 1) % job->ranks;
	int previous = (job->rank + job->ranks - 1) % job->ranks;
	struct size_list list = all_sizes(job);

	for (size_t i = 0; i < list.count; i++) {
		struct message out = { job->rank, (int)i, list.sizes[i], i };
		struct message in = { previous, (int)i, list.sizes[i], i };
		char *buffer = receive_buffer(in.size);
		MPI_Request request;
		MPI_Status status;

		MPI_Irecv(buffer, (int)in.size, MPI_BYTE, previous, in.tag,
			  job->comm, &request);
		message_send(job, &out, next);
		MPI_Wait(&request, &status);
		message_consume(job, &in, buffer, &status);
	}
}

void check_self(const struct job *job)
{
	struct size_list list = some_sizes();

	for (size_t i = 0; i < list.count; i++) {
		struct message message = { job->rank, 0, list.sizes[i], i };
		char *buffer = message_create(job, &message);
		MPI_Request request;

		MPI_Isend(buffer, (int)message.size, MPI_BYTE, job->rank,
			  message.tag, job->comm, &request);
		message_receive(job, &message);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		free(buffer);
	}
}

/* The partner has seen the message, but receives it only after the test. */
static void send_synchronously(const struct job *job,
			       const struct message *message)
{
	char *buffer = message_create(job, message);
	MPI_Request request;
	int done;

	MPI_Issend(buffer, (int)message->size, MPI_BYTE, job->partner,
		   message->tag, job->comm, &request);
	await_partner(job);
	MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	expect(job, !done, "a send of %zu bytes ended before its receive began",
	       message->size);
	signal_partner(job);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	free(buffer);
}

void check_synchronous(const struct job *job)
{
	struct size_list list = some_sizes();

	for (size_t i = 0; i < list.count; i++) {
		struct message message = { sender_of_turn(job, i), 0,
					   list.sizes[i], i };

		if (message.source == job->rank) {
			send_synchronously(job, &message);
			continue;
		}
		MPI_Probe(job->partner, message.tag, job->comm,
			  MPI_STATUS_IGNORE);
		signal_partner(job);
		await_partner(job);
		message_receive(job, &message);
	}
}

static void receive_truncated(const struct job *job, struct message message,
			      size_t capacity, bool posted_first)
{
	char *buffer = receive_buffer(capacity);
	MPI_Request request;
	int class;

	if (!posted_first) {
		signal_partner(job);
		MPI_Probe(job->partner, message.tag, job->comm,
			  MPI_STATUS_IGNORE);
	}
	MPI_Irecv(buffer, (int)capacity, MPI_BYTE, job->partner, message.tag,
		  job->comm, &request);
	if (posted_first)
		signal_partner(job);

	MPI_Comm_set_errhandler(job->comm, MPI_ERRORS_RETURN);
	MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &class);
	MPI_Comm_set_errhandler(job->comm, MPI_ERRORS_ARE_FATAL);
	expect(job, class == MPI_ERR_TRUNCATE,
	       "%zu bytes into %zu gave error class %d, not MPI_ERR_TRUNCATE",
	       message.size, capacity, class);
	expect(job, ft_guard_intact(buffer + capacity),
	       "%zu bytes overran a buffer of %zu", message.size, capacity);

	/* MPI does not promise the part that fits, but libfabric does. */
	message.size = capacity;
	expect_bytes(job, &message, buffer);
	free(buffer);
}

/* The message that follows shows that the rest was dropped, and no more. */
static void truncate_one(const struct job *job, size_t size, size_t capacity,
			 size_t number)
{
	int sender = sender_of_turn(job, number / 2);
	struct message cut = { sender, 0, size, 2 * number };
	struct message whole = { sender, 0, SMALL_SIZE, 2 * number + 1 };

	if (sender == job->rank) {
		await_partner(job);
		message_send(job, &cut, job->partner);
		message_send(job, &whole, job->partner);
	} else {
		receive_truncated(job, cut, capacity, number % 2);
		message_receive(job, &whole);
	}
}

void check_truncation(const struct job *job)
{
	size_t number = 0;

	for (size_t i = 0; i < ft_threshold_count; i++) {
		size_t size = ft_thresholds[i] + 1;
		const size_t capacities[] = { 0, size / 2, size - 1 };

		/* Each runs twice: the receive comes late, then early. */
		for (size_t j = 0; j < 2 * FT_ARRAY_SIZE(capacities); j++)
			truncate_one(job, size, capacities[j / 2], number++);
	}
}
