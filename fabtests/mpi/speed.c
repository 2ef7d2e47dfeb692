/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sections that time ranks 0 and 1. They verify data, but never a time. */
#include <stdio.h>
#include <stdlib.h>

#include "mpi/check.h"

#define LATENCY_SIZE 8
#define LATENCY_SAMPLES 201
#define BANDWIDTH_SIZE FT_MIB
#define BANDWIDTH_WINDOW 4
#define BANDWIDTH_SAMPLES 7

static double time_round_trip(const struct job *job, size_t number)
{
	struct message message = { 0, 0, LATENCY_SIZE, number };
	char out[LATENCY_SIZE], in[LATENCY_SIZE];
	double start, seconds;

	message_fill(job, &message, out);
	start = MPI_Wtime();
	if (job->rank == 0)
		MPI_Send(out, LATENCY_SIZE, MPI_BYTE, 1, 0, job->comm);
	MPI_Recv(in, LATENCY_SIZE, MPI_BYTE, job->partner, 0, job->comm,
		 MPI_STATUS_IGNORE);
	if (job->rank == 1)
		MPI_Send(in, LATENCY_SIZE, MPI_BYTE, 0, 0, job->comm);
	seconds = MPI_Wtime() - start;
	expect_bytes(job, &message, in);
	return seconds;
}

void measure_latency(const struct job *job)
{
	double samples[LATENCY_SAMPLES];

	if (job->rank > 1)
		return;
	for (size_t i = 0; i < LATENCY_SAMPLES; i++)
		samples[i] = time_round_trip(job, i);
	if (job->rank == 0)
		printf("%-14s %.1f us one way, for %d bytes\n", job->section,
		       ft_median(samples, LATENCY_SAMPLES) / 2 * 1e6,
		       LATENCY_SIZE);
}

static double time_window(const struct job *job, char *buffer, size_t number)
{
	struct message all = { 0, 0, BANDWIDTH_WINDOW * BANDWIDTH_SIZE,
			       number };
	MPI_Request requests[BANDWIDTH_WINDOW];
	double start, seconds;

	if (job->rank == 0)
		message_fill(job, &all, buffer);
	signal_partner(job);
	await_partner(job);

	start = MPI_Wtime();
	for (size_t i = 0; i < BANDWIDTH_WINDOW; i++) {
		char *piece = buffer + i * BANDWIDTH_SIZE;

		if (job->rank == 0)
			MPI_Isend(piece, (int)BANDWIDTH_SIZE, MPI_BYTE, 1, 0,
				  job->comm, &requests[i]);
		else
			MPI_Irecv(piece, (int)BANDWIDTH_SIZE, MPI_BYTE, 0, 0,
				  job->comm, &requests[i]);
	}
	MPI_Waitall(BANDWIDTH_WINDOW, requests, MPI_STATUSES_IGNORE);
	if (job->rank == 0)
		await_partner(job);
	else
		signal_partner(job);
	seconds = MPI_Wtime() - start;

	expect_bytes(job, &all, buffer);
	return seconds;
}

void measure_bandwidth(const struct job *job)
{
	double samples[BANDWIDTH_SAMPLES];
	char *buffer;

	if (job->rank > 1)
		return;
	buffer = ft_alloc(BANDWIDTH_WINDOW, BANDWIDTH_SIZE);
	for (size_t i = 0; i < BANDWIDTH_SAMPLES; i++)
		samples[i] = time_window(job, buffer, i);
	free(buffer);
	if (job->rank == 0)
		printf("%-14s %.1f MB/s, for 1 MiB, %d at a time\n",
		       job->section,
		       BANDWIDTH_WINDOW * BANDWIDTH_SIZE / 1e6 /
			       ft_median(samples, BANDWIDTH_SAMPLES),
		       BANDWIDTH_WINDOW);
}
