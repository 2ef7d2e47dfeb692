/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sections on the delivery of messages, and two that time it. */
#include "mpi/check.h"

/* Trying all up to here finds the inline limit of any device and header. */
#define DENSE_LIMIT 320
#define UNUSED_TAG 30000

#define LATENCY_SIZE 8
#define LATENCY_SAMPLES 201
#define BANDWIDTH_WINDOW 4
#define BANDWIDTH_SAMPLES 7

static size_t sizes[512], size_count;

static void add_sizes(size_t first, size_t last)
{
	for (size_t size = first; size <= last; size++) {
		size_t i = 0;

		while (i < size_count && sizes[i] != size)
			i++;
		ft_expect(i < FT_ARRAY_SIZE(sizes), "there are too many sizes");
		if (i == size_count)
			sizes[size_count++] = size;
	}
}

/* Tries every size worth trying, or a short list with each protocol in it. */
static void for_each_size(bool all, void (*check)(size_t size, size_t number))
{
	size_t limit = job.quick ? FT_MIB : 16 * FT_MIB;

	size_count = 0;
	add_sizes(0, all && !job.quick ? DENSE_LIMIT : 0);
	if (!all)
		add_sizes(SMALL_SIZE, SMALL_SIZE);
	for (size_t size = 1; all && size <= limit; size *= 2)
		add_sizes(size - 1, size + 1);
	for (size_t i = 0; i < FT_THRESHOLDS; i++)
		add_sizes(ft_thresholds[i] - 1, ft_thresholds[i] + 1);
	for (size_t i = 0; i < size_count; i++)
		check(sizes[i], i);
}

/* Every rank sends to the next while it receives from the one before. */
static void pass_round_ring(size_t size, size_t number)
{
	struct message message = { job.previous, (int)number, size, number };
	struct request receive = start_receive(message, job.previous,
					       message.tag);

	message.source = job.rank;
	message_send(message, job.next);
	finish_receive(&receive);
}

void check_sizes(void)
{
	for_each_size(true, pass_round_ring);
}

static void send_to_self(size_t size, size_t number)
{
	struct message message = { job.rank, 0, size, number };
	struct request send = start_send(message, job.rank);

	message_receive(message);
	finish_send(&send);
}

void check_self(void)
{
	for_each_size(false, send_to_self);
}

static void expect_nothing(int tag)
{
	int found;

	MPI_Iprobe(job.partner, tag, job.comm, &found, MPI_STATUS_IGNORE);
	ft_expect(!found, "a probe for tag %d found a message", tag);
}

static void probe_and_receive(size_t size, size_t number)
{
	struct message message = { sender_of_turn(number), (int)number, size,
				   number };
	MPI_Status status;
	int found;

	if (message.source == job.rank) {
		message_send(message, job.partner);
		return;
	}
	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.comm, &status);
	expect_envelope(message, &status);
	expect_nothing(UNUSED_TAG);

	MPI_Iprobe(job.partner, message.tag, job.comm, &found, &status);
	ft_expect(found, "a probe took a message of %zu bytes", size);
	expect_envelope(message, &status);

	message_receive(message);
	expect_nothing(message.tag);
}

void check_probe(void)
{
	for_each_size(true, probe_and_receive);
}

static void claim_and_receive(size_t size, size_t number)
{
	struct message message = { sender_of_turn(number), (int)number, size,
				   number };
	MPI_Message claim;
	MPI_Status status;
	char *buffer;

	if (message.source == job.rank) {
		message_send(message, job.partner);
		return;
	}
	buffer = receive_buffer(size);
	MPI_Mprobe(job.partner, MPI_ANY_TAG, job.comm, &claim, &status);
	expect_envelope(message, &status);
	expect_nothing(message.tag);

	MPI_Mrecv(buffer, (int)size, MPI_BYTE, &claim, &status);
	message_consume(message, buffer, &status);
}

void check_matched_probe(void)
{
	for_each_size(true, claim_and_receive);
}

/* The receiver has seen the message, but receives it only after the test. */
static void send_synchronously(size_t size, size_t number)
{
	struct message message = { sender_of_turn(number), 0, size, number };
	struct request send;
	int done;

	if (message.source != job.rank) {
		MPI_Probe(job.partner, 0, job.comm, MPI_STATUS_IGNORE);
		signal_partner();
		await_partner();
		message_receive(message);
		return;
	}
	send.buffer = message_create(message);
	MPI_Issend(send.buffer, (int)size, MPI_BYTE, job.partner, 0, job.comm,
		   &send.handle);
	await_partner();
	MPI_Test(&send.handle, &done, MPI_STATUS_IGNORE);
	ft_expect(!done, "a send of %zu bytes ended before its receive began",
		  size);
	signal_partner();
	finish_send(&send);
}

void check_synchronous(void)
{
	for_each_size(false, send_synchronously);
}

static void receive_truncated(struct message message, size_t room,
			      bool posted_first)
{
	size_t size = message.size;
	struct request receive;
	int class;

	if (!posted_first) {
		signal_partner();
		MPI_Probe(job.partner, message.tag, job.comm,
			  MPI_STATUS_IGNORE);
	}
	message.size = room;
	receive = start_receive(message, job.partner, message.tag);
	if (posted_first)
		signal_partner();

	MPI_Comm_set_errhandler(job.comm, MPI_ERRORS_RETURN);
	MPI_Error_class(MPI_Wait(&receive.handle, MPI_STATUS_IGNORE), &class);
	MPI_Comm_set_errhandler(job.comm, MPI_ERRORS_ARE_FATAL);
	ft_expect(
		class == MPI_ERR_TRUNCATE,
		"%zu bytes into %zu gave error class %d, not MPI_ERR_TRUNCATE",
		size, room, class);
	ft_expect(ft_guard_intact(receive.buffer + room),
		  "%zu bytes overran a buffer of %zu", size, room);
	/* MPI does not promise the part that fits, but libfabric does. */
	expect_bytes(message, receive.buffer);
	free(receive.buffer);
}

/* The message that follows shows that the rest was dropped, and no more. */
static void truncate_one(size_t size, size_t room, size_t number)
{
	int sender = sender_of_turn(number / 2);
	struct message cut = { sender, 0, size, 2 * number };
	struct message whole = { sender, 0, SMALL_SIZE, 2 * number + 1 };

	if (sender == job.rank) {
		await_partner();
		message_send(cut, job.partner);
		message_send(whole, job.partner);
	} else {
		receive_truncated(cut, room, number % 2);
		message_receive(whole);
	}
}

void check_truncation(void)
{
	for (size_t i = 0, number = 0; i < FT_THRESHOLDS; i++) {
		size_t size = ft_thresholds[i] + 1;
		const size_t rooms[] = { 0, size / 2, size - 1 };

		/* Each runs twice: the receive comes late, then early. */
		for (size_t j = 0; j < 2 * FT_ARRAY_SIZE(rooms); j++)
			truncate_one(size, rooms[j / 2], number++);
	}
}

/* This and the next time ranks 0 and 1. They judge data, but never a time. */
void measure_latency(void)
{
	double samples[LATENCY_SAMPLES];

	for (size_t i = 0; i < LATENCY_SAMPLES && job.rank < 2; i++) {
		struct message message = { 0, 0, LATENCY_SIZE, i };
		char out[LATENCY_SIZE], in[LATENCY_SIZE];
		double start;

		message_fill(message, out);
		start = MPI_Wtime();
		if (job.rank == 0)
			MPI_Send(out, LATENCY_SIZE, MPI_BYTE, 1, 0, job.comm);
		MPI_Recv(in, LATENCY_SIZE, MPI_BYTE, job.partner, 0, job.comm,
			 MPI_STATUS_IGNORE);
		if (job.rank == 1)
			MPI_Send(in, LATENCY_SIZE, MPI_BYTE, 0, 0, job.comm);
		samples[i] = MPI_Wtime() - start;
		expect_bytes(message, in);
	}
	if (job.rank == 0)
		printf("%-14s %.2f us one way, for %d bytes\n", job.section,
		       ft_median(samples, LATENCY_SAMPLES) / 2 * 1e6,
		       LATENCY_SIZE);
}

void measure_bandwidth(void)
{
	char *buffer = ft_alloc(BANDWIDTH_WINDOW, FT_MIB);
	double samples[BANDWIDTH_SAMPLES];

	for (size_t i = 0; i < BANDWIDTH_SAMPLES && job.rank < 2; i++) {
		struct message all = { 0, 0, BANDWIDTH_WINDOW * FT_MIB, i };
		MPI_Request requests[BANDWIDTH_WINDOW];
		double start;

		if (job.rank == 0)
			message_fill(all, buffer);
		signal_partner();
		await_partner();
		start = MPI_Wtime();
		start_window(job.rank == 0, buffer, FT_MIB, BANDWIDTH_WINDOW,
			     requests);
		MPI_Waitall(BANDWIDTH_WINDOW, requests, MPI_STATUSES_IGNORE);
		if (job.rank == 0)
			await_partner();
		else
			signal_partner();
		samples[i] = MPI_Wtime() - start;
		expect_bytes(all, buffer);
	}
	free(buffer);
	if (job.rank == 0)
		printf("%-14s %.1f MB/s, for 1 MiB, %d at a time\n",
		       job.section,
		       BANDWIDTH_WINDOW * FT_MIB / 1e6 /
			       ft_median(samples, BANDWIDTH_SAMPLES),
		       BANDWIDTH_WINDOW);
}
