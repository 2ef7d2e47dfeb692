/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-mpi-rate: what a message costs in a stream from rank 1 to rank 0.
 *
 * Rank 0 posts a window of receives and asks for that many messages. Where the
 * ranks share a processor, its meter runs for both. So neither fills nor checks
 * a buffer until a sample has ended, and each message has a place of its own.
 */
#include "mpi/check.h"

#define RECEIVER 0
#define SENDER 1
#define WARM_UPS 2
#define SAMPLES 5
#define MAX_SIZES 512
#define SAMPLE_BYTES (4 * FT_MIB)
/* More can fill a provider's queue; an MPI then retries without yielding. */
#define WINDOW_BYTES FT_MIB

struct stream {
	size_t size, window, count;
	char *buffer;
	MPI_Request *requests;
};

static size_t max_window = 64, max_count = 512;

static const struct ft_option options[] = {
	{ "-W", "WINDOW",
	  "messages under way at once (64), cut to fit in 1 MiB",
	  .number = { &max_window, 1, FT_MIB } },
	{ "-I", "COUNT", "messages in a sample (512), cut to fit in 4 MiB",
	  .number = { &max_count, 1, FT_MIB } },
	{ 0 },
};

static const struct ft_command command = {
	"mpirun -n 2 rdmastor-mpi-rate [-W WINDOW] [-I COUNT] [SIZE...]\n\n"
	"Streams messages of each size (64 bytes unless some are named) with\n"
	"MPI_Isend and MPI_Irecv, and verifies every byte. For one message it prints\n"
	"the median time and, where they are counted, user-space instructions.",
	options,
	.max_arguments = MAX_SIZES,
};

static void run_stream(const struct stream *stream)
{
	for (size_t done = 0; done < stream->count; done += stream->window) {
		size_t count = MIN(stream->window, stream->count - done);

		if (job.rank == SENDER)
			await_partner();
		start_window(job.rank == SENDER,
			     stream->buffer + done * stream->size, stream->size,
			     count, stream->requests);
		if (job.rank == RECEIVER)
			signal_partner();
		MPI_Waitall((int)count, stream->requests, MPI_STATUSES_IGNORE);
	}
}

/* Only the receiver gets a reading. */
static struct ft_reading take_sample(const struct stream *stream, size_t number)
{
	struct message all = { SENDER, 0, stream->count * stream->size,
			       number };
	struct ft_reading cost = { 0 };

	if (job.rank == SENDER) {
		message_fill(all, stream->buffer);
		signal_partner();
		run_stream(stream);
		signal_partner();
		await_partner();
		return cost;
	}
	await_partner();
	cost = ft_meter_read();
	run_stream(stream);
	await_partner();
	cost = ft_meter_since(cost);
	signal_partner();
	expect_bytes(all, stream->buffer);
	return cost;
}

static void measure(size_t size)
{
	size_t count = ft_fit(max_count, size, SAMPLE_BYTES);
	size_t window = MIN(ft_fit(max_window, size, WINDOW_BYTES), count);
	struct stream stream = { size, window, count, ft_alloc(count, size),
				 ft_alloc(window, sizeof(MPI_Request)) };
	struct ft_reading readings[WARM_UPS + SAMPLES];
	struct ft_cost cost;

	for (size_t i = 0; i < WARM_UPS + SAMPLES; i++)
		readings[i] = take_sample(&stream, i);
	free(stream.buffer);
	free(stream.requests);
	if (job.rank != RECEIVER)
		return;
	cost = ft_summarise(readings + WARM_UPS, SAMPLES, count);
	printf("%10zu %7zu %9zu %12.1f %12.0f", size, window,
	       (WARM_UPS + SAMPLES) * count, cost.ns, FT_NS_PER_S / cost.ns);
	if (ft_meter_counts())
		printf(" %10.1f", cost.user);
	putchar('\n');
	fflush(stdout);
}

int main(int argc, char **argv)
{
	size_t sizes[MAX_SIZES] = { SMALL_SIZE }, count = 0;

	for (argv = ft_parse_options(&command, argc, argv); *argv; argv++)
		sizes[count++] = ft_parse_number("SIZE", *argv, 0, FT_GIB);
	job.section = "rate";
	start_job(MPI_THREAD_SINGLE);
	if (job.ranks != 2) {
		MPI_Finalize();
		ft_usage_error("start two ranks with mpirun");
	}

	if (job.rank == RECEIVER)
		printf("# %8s %7s %9s %12s %12s%s\n", "bytes", "window",
		       "messages", "ns", "messages/s",
		       ft_meter_counts() ? "       user" : "");
	for (size_t i = 0; i < MAX(count, 1); i++)
		measure(sizes[i]);
	/* A provider may crash as it closes, so the last figure comes first. */
	MPI_Barrier(job.comm);
	MPI_Finalize();
	return 0;
}
