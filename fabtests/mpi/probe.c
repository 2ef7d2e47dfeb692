/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sections on looking at a message before receiving it. */
#include "mpi/check.h"

#define UNUSED_TAG 30000

static void expect_nothing(const struct job *job, int tag)
{
	int found;

	MPI_Iprobe(job->partner, tag, job->comm, &found, MPI_STATUS_IGNORE);
	expect(job, !found, "a probe for tag %d found a message", tag);
}

static void probe_and_receive(const struct job *job,
			      const struct message *message)
{
	MPI_Status status;
	int found;

	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, job->comm, &status);
	expect_envelope(job, message, &status);
	expect_nothing(job, UNUSED_TAG);

	MPI_Iprobe(job->partner, message->tag, job->comm, &found, &status);
	expect(job, found, "a probe took a message of %zu bytes",
	       message->size);
	expect_envelope(job, message, &status);

	message_receive(job, message);
	expect_nothing(job, message->tag);
}

static void claim_and_receive(const struct job *job,
			      const struct message *message)
{
	char *buffer = receive_buffer(message->size);
	MPI_Message claim;
	MPI_Status status;

	MPI_Mprobe(job->partner, MPI_ANY_TAG, job->comm, &claim, &status);
	expect_envelope(job, message, &status);
	expect_nothing(job, message->tag);

	MPI_Mrecv(buffer, (int)message->size, MPI_BYTE, &claim, &status);
	message_consume(job, message, buffer, &status);
}

static void at_every_size(const struct job *job,
			  void (*receive)(const struct job *,
					  const struct message *))
{
	struct size_list list = all_sizes(job);

	for (size_t i = 0; i < list.count; i++) {
		struct message message = { sender_of_turn(job, i), (int)i,
					   list.sizes[i], i };

		if (message.source == job->rank)
			message_send(job, &message, job->partner);
		else
			receive(job, &message);
	}
}

void check_probe(const struct job *job)
{
	at_every_size(job, probe_and_receive);
}

void check_matched_probe(const struct job *job)
{
	at_every_size(job, claim_and_receive);
}
