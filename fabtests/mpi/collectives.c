/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The section on collectives, which load every pair of ranks at once. */
#include "mpi/check.h"

static void broadcast(size_t size)
{
	char *buffer = ft_alloc(1, size);

	for (int root = 0; root < job.ranks; root++) {
		struct message message = { root, 0, size, size };

		if (root == job.rank)
			message_fill(message, buffer);
		MPI_Bcast(buffer, (int)size, MPI_BYTE, root, job.comm);
		expect_bytes(message, buffer);
	}
	free(buffer);
}

static void all_gather(size_t size)
{
	struct message message = { job.rank, 0, size, size + 1 };
	char *in = ft_alloc((size_t)job.ranks, size);
	char *out = message_create(message);

	MPI_Allgather(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE,
		      job.comm);
	for (message.source = 0; message.source < job.ranks; message.source++)
		expect_bytes(message, in + (size_t)message.source * size);
	free(in);
	free(out);
}

static void all_to_all(size_t size)
{
	size_t ranks = (size_t)job.ranks;
	char *in = ft_alloc(ranks, size), *out = ft_alloc(ranks, size);

	for (size_t to = 0; to < ranks; to++) {
		struct message message = { job.rank, 0, size, size + 2 + to };

		message_fill(message, out + to * size);
	}
	MPI_Alltoall(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE,
		     job.comm);
	for (size_t from = 0; from < ranks; from++) {
		struct message message = { (int)from, 0, size,
					   size + 2 + (size_t)job.rank };

		expect_bytes(message, in + from * size);
	}
	free(in);
	free(out);
}

static void all_reduce(size_t count)
{
	uint64_t *values = ft_alloc(count, sizeof(*values));
	uint64_t ranks = (uint64_t)job.ranks;

	for (size_t i = 0; i < count; i++)
		values[i] = (i + 1) * (uint64_t)(job.rank + 1);
	MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_UINT64_T, MPI_SUM,
		      job.comm);
	for (size_t i = 0; i < count; i++)
		ft_expect(values[i] == (i + 1) * ranks * (ranks + 1) / 2,
			  "sum %zu of %zu is wrong", i, count);
	free(values);
}

void check_collectives(void)
{
	static const size_t sizes[] = { 8, 1000, 20000, LARGE_SIZE,
					FT_MIB + 8 };

	for (size_t i = 0; i < FT_ARRAY_SIZE(sizes); i++) {
		broadcast(sizes[i]);
		all_gather(sizes[i]);
		all_to_all(sizes[i]);
		all_reduce(sizes[i] / sizeof(uint64_t));
	}
}
