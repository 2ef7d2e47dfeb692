/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Making messages, and checking what arrives. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/payload.h"
#include "mpi/check.h"

/* The highest tag that every MPI must allow. */
#define SIGNAL_TAG 32767

void expect(const struct job *job, bool condition, const char *format, ...)
{
	char reason[256];
	va_list args;

	if (condition)
		return;
	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	fprintf(stderr, "%s: FAILED on rank %d: %s\n", job->section, job->rank,
		reason);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Memory is reused, so an earlier section's bytes must not pass for these. */
static uint64_t seed_of(const struct job *job, const struct message *message)
{
	uint64_t seed = (uint64_t)message->source;

	for (const char *letter = job->section; *letter; letter++)
		seed = ft_scramble(seed) + (unsigned char)*letter;
	return ft_scramble(seed) + message->number;
}

void message_fill(const struct job *job, const struct message *message,
		  char *buffer)
{
	ft_payload_fill(buffer, message->size, seed_of(job, message));
}

char *message_create(const struct job *job, const struct message *message)
{
	char *buffer = ft_alloc(1, message->size);

	message_fill(job, message, buffer);
	return buffer;
}

void message_send(const struct job *job, const struct message *message,
		  int destination)
{
	char *buffer = message_create(job, message);

	MPI_Send(buffer, (int)message->size, MPI_BYTE, destination,
		 message->tag, job->comm);
	free(buffer);
}

char *receive_buffer(size_t size)
{
	char *buffer = ft_alloc(1, size + FT_GUARD_SIZE);

	ft_guard_set(buffer + size);
	return buffer;
}

void expect_envelope(const struct job *job, const struct message *message,
		     const MPI_Status *status)
{
	int size;

	MPI_Get_count(status, MPI_BYTE, &size);
	expect(job,
	       status->MPI_SOURCE == message->source &&
		       status->MPI_TAG == message->tag &&
		       size == (int)message->size,
	       "wanted %zu bytes with tag %d from rank %d, got %d with tag %d from rank %d",
	       message->size, message->tag, message->source, size,
	       status->MPI_TAG, status->MPI_SOURCE);
}

void expect_bytes(const struct job *job, const struct message *message,
		  const char *buffer)
{
	size_t wrong = ft_payload_mismatch(buffer, message->size,
					   seed_of(job, message));

	expect(job, wrong == message->size,
	       "byte %zu of %zu is wrong in message %zu from rank %d", wrong,
	       message->size, message->number, message->source);
}

void message_consume(const struct job *job, const struct message *message,
		     char *buffer, const MPI_Status *status)
{
	expect_envelope(job, message, status);
	expect_bytes(job, message, buffer);
	expect(job, ft_guard_intact(buffer + message->size),
	       "a message of %zu bytes overran its buffer", message->size);
	free(buffer);
}

void message_receive(const struct job *job, const struct message *message)
{
	char *buffer = receive_buffer(message->size);
	MPI_Status status;

	MPI_Recv(buffer, (int)message->size, MPI_BYTE, message->source,
		 message->tag, job->comm, &status);
	message_consume(job, message, buffer, &status);
}

void signal_partner(const struct job *job)
{
	MPI_Send(NULL, 0, MPI_BYTE, job->partner, SIGNAL_TAG, job->comm);
}

void await_partner(const struct job *job)
{
	MPI_Recv(NULL, 0, MPI_BYTE, job->partner, SIGNAL_TAG, job->comm,
		 MPI_STATUS_IGNORE);
}
