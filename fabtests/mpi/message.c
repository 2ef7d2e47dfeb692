/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The job, making messages, and checking what arrives. */
#include "mpi/check.h"

/* The highest tag that every MPI must allow. */
#define SIGNAL_TAG 32767

struct job job;

static void abort_job(const char *reason)
{
	fprintf(stderr, "%s: FAILED on rank %d: %s\n", job.section, job.rank,
		reason);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

void start_job(int thread_level)
{
	int provided;

	MPI_Init_thread(NULL, NULL, thread_level, &provided);
	ft_expect(provided >= thread_level,
		  "this MPI does not offer MPI_THREAD_MULTIPLE");
	ft_failure_hook = abort_job;
	job.comm = MPI_COMM_WORLD;
	MPI_Comm_rank(job.comm, &job.rank);
	MPI_Comm_size(job.comm, &job.ranks);
	job.next = (job.rank + 1) % job.ranks;
	job.previous = (job.rank + job.ranks - 1) % job.ranks;
	job.partner = (job.rank ^ 1) < job.ranks ? job.rank ^ 1 : MPI_PROC_NULL;
}

int sender_of_turn(size_t turn)
{
	return (job.rank & ~1) | (int)(turn & 1);
}

void signal_partner(void)
{
	MPI_Send(NULL, 0, MPI_BYTE, job.partner, SIGNAL_TAG, job.comm);
}

void await_partner(void)
{
	MPI_Recv(NULL, 0, MPI_BYTE, job.partner, SIGNAL_TAG, job.comm,
		 MPI_STATUS_IGNORE);
}

/* Memory is reused, so an earlier section's bytes must not pass for these. */
static uint64_t seed_of(struct message message)
{
	uint64_t seed = (uint64_t)message.source;

	for (const char *letter = job.section; *letter; letter++)
		seed = ft_scramble(seed) + (unsigned char)*letter;
	return ft_scramble(seed) + message.number;
}

void message_fill(struct message message, char *buffer)
{
	ft_fill(buffer, message.size, seed_of(message));
}

void expect_bytes(struct message message, const char *buffer)
{
	ft_verify(buffer, message.size, seed_of(message),
		  "message %zu from rank %d", message.number, message.source);
}

void expect_envelope(struct message message, const MPI_Status *status)
{
	int size;

	MPI_Get_count(status, MPI_BYTE, &size);
	if (status->MPI_SOURCE != message.source ||
	    status->MPI_TAG != message.tag || size != (int)message.size)
		ft_fail("wanted %zu bytes with tag %d from rank %d, got %d with tag %d from rank %d",
			message.size, message.tag, message.source, size,
			status->MPI_TAG, status->MPI_SOURCE);
}

char *message_create(struct message message)
{
	char *buffer = ft_alloc(1, message.size);

	message_fill(message, buffer);
	return buffer;
}

char *receive_buffer(size_t size)
{
	char *buffer = ft_alloc(1, size + FT_GUARD_SIZE);

	ft_guard_set(buffer + size);
	return buffer;
}

void message_consume(struct message message, char *buffer,
		     const MPI_Status *status)
{
	expect_envelope(message, status);
	expect_bytes(message, buffer);
	ft_expect(ft_guard_intact(buffer + message.size),
		  "a message of %zu bytes overran its buffer", message.size);
	free(buffer);
}

void message_send(struct message message, int destination)
{
	char *buffer = message_create(message);

	MPI_Send(buffer, (int)message.size, MPI_BYTE, destination, message.tag,
		 job.comm);
	free(buffer);
}

void message_receive(struct message message)
{
	char *buffer = receive_buffer(message.size);
	MPI_Status status;

	MPI_Recv(buffer, (int)message.size, MPI_BYTE, message.source,
		 message.tag, job.comm, &status);
	message_consume(message, buffer, &status);
}

struct request start_send(struct message message, int destination)
{
	struct request request = { message, .buffer = message_create(message) };

	MPI_Isend(request.buffer, (int)message.size, MPI_BYTE, destination,
		  message.tag, job.comm, &request.handle);
	return request;
}

void finish_send(struct request *request)
{
	MPI_Wait(&request->handle, MPI_STATUS_IGNORE);
	free(request->buffer);
}

struct request start_receive(struct message message, int source, int tag)
{
	struct request request = { message,
				   .buffer = receive_buffer(message.size) };

	MPI_Irecv(request.buffer, (int)message.size, MPI_BYTE, source, tag,
		  job.comm, &request.handle);
	return request;
}

void finish_receive(struct request *request)
{
	MPI_Status status;

	MPI_Wait(&request->handle, &status);
	message_consume(request->message, request->buffer, &status);
}

void start_window(bool sends, char *buffer, size_t size, size_t count,
		  MPI_Request *requests)
{
	for (size_t i = 0; sends && i < count; i++)
		MPI_Isend(buffer + i * size, (int)size, MPI_BYTE, job.partner,
			  0, job.comm, &requests[i]);
	for (size_t i = 0; !sends && i < count; i++)
		MPI_Irecv(buffer + i * size, (int)size, MPI_BYTE, job.partner,
			  0, job.comm, &requests[i]);
}
