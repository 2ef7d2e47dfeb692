/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The sections of rdmastor-mpi-check, and what they share. */
#ifndef FT_MPI_CHECK_H
#define FT_MPI_CHECK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <mpi.h>

#include "common/program.h"

/* Sizes for sections that need only one of each protocol. */
#define SMALL_SIZE ((size_t)64)
#define LARGE_SIZE (65 * FT_KIB)

struct job {
	MPI_Comm comm; /* each section has its own */
	const char *section;
	int rank;
	int ranks;
	int partner; /* MPI_PROC_NULL for the last of an odd number */
	bool quick;
};

struct size_list {
	size_t sizes[512];
	size_t count;
};

/* Every size worth trying, and a short list with each protocol in it. */
struct size_list all_sizes(const struct job *job);
struct size_list some_sizes(void);

/* Ends the whole job unless @condition holds. */
void expect(const struct job *job, bool condition, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* A message's bytes follow from its section, its source and a number. */
struct message {
	int source;
	int tag;
	size_t size;
	size_t number;
};

void message_fill(const struct job *job, const struct message *message,
		  char *buffer);

/* Fills a new buffer, which the caller frees. */
char *message_create(const struct job *job, const struct message *message);

/* Sends it and waits. */
void message_send(const struct job *job, const struct message *message,
		  int destination);

/* Returns a buffer for the caller to free, with a guard after @size bytes. */
char *receive_buffer(size_t size);

void expect_envelope(const struct job *job, const struct message *message,
		     const MPI_Status *status);
void expect_bytes(const struct job *job, const struct message *message,
		  const char *buffer);

/* Checks the envelope, the bytes and the guard, then frees the buffer. */
void message_consume(const struct job *job, const struct message *message,
		     char *buffer, const MPI_Status *status);

/* Receives it by its source and tag, and checks it. */
void message_receive(const struct job *job, const struct message *message);

/* Empty messages that order the two ranks of a pair. */
void signal_partner(const struct job *job);
void await_partner(const struct job *job);

/* The two ranks of a pair take turns to send. */
static inline int sender_of_turn(const struct job *job, size_t turn)
{
	return (job->rank & ~1) | (int)(turn & 1);
}

/* All ranks form a ring. */
static inline int next_rank(const struct job *job)
{
	return (job->rank + 1) % job->ranks;
}

static inline int previous_rank(const struct job *job)
{
	return (job->rank + job->ranks - 1) % job->ranks;
}

/* transfer.c */
void check_sizes(const struct job *job);
void check_self(const struct job *job);
void check_synchronous(const struct job *job);
void check_truncation(const struct job *job);

/* probe.c */
void check_probe(const struct job *job);
void check_matched_probe(const struct job *job);

/* matching.c */
void check_wildcards(const struct job *job);
void check_posting_order(const struct job *job);
void check_cancel(const struct job *job);
void check_unexpected(const struct job *job);

/* collectives.c */
void check_collectives(const struct job *job);

/* onesided.c */
void check_under_fence(const struct job *job);
void check_under_lock(const struct job *job);
void check_dynamic_window(const struct job *job);
void check_shared_window(const struct job *job);

/* threads.c */
void check_threads(const struct job *job);

/* speed.c */
void measure_latency(const struct job *job);
void measure_bandwidth(const struct job *job);

#endif
