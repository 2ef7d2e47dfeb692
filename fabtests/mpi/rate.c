/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-mpi-rate: what a message costs in a stream from rank 1 to rank 0.
 *
 * Rank 0 posts a window of receives and asks for that many messages. Where the
 * ranks share a processor, its meter runs for both. So neither fills nor checks
 * a buffer until a sample has ended, and each message has a place of its own.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/meter.h"
#include "mpi/check.h"

#define RECEIVER 0
#define SENDER 1
#define WARM_UPS 2
#define SAMPLES 5
#define SAMPLE_BYTES (4 * FT_MIB)
/* More can fill a provider's queue; an MPI then retries without yielding. */
#define WINDOW_BYTES FT_MIB

static const char usage[] =
	"Usage: mpirun -n 2 rdmastor-mpi-rate [-W WINDOW] [-I COUNT] [SIZE...]\n"
	"\n"
	"Streams messages of each size (64 bytes unless some are named) with\n"
	"MPI_Isend and MPI_Irecv, and verifies every byte. For one message it prints\n"
	"the median time and, where they are counted, user-space instructions.\n"
	"\n"
	"  -W WINDOW   messages under way at once (64), cut to fit in 1 MiB\n"
	"  -I COUNT    messages in a sample (512), cut to fit in 4 MiB\n"
	"  -h, --help  show this help\n";

struct stream {
	size_t size;
	size_t window;
	size_t count;
};

struct options {
	size_t window;
	size_t count;
	struct size_list list;
};

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static void send_window(const struct job *job, const char *buffer, size_t size,
			size_t count, MPI_Request *requests)
{
	await_partner(job);
	for (size_t i = 0; i < count; i++)
		MPI_Isend(buffer + i * size, (int)size, MPI_BYTE, RECEIVER, 0,
			  job->comm, &requests[i]);
}

static void receive_window(const struct job *job, char *buffer, size_t size,
			   size_t count, MPI_Request *requests)
{
	for (size_t i = 0; i < count; i++)
		MPI_Irecv(buffer + i * size, (int)size, MPI_BYTE, SENDER, 0,
			  job->comm, &requests[i]);
	signal_partner(job);
}

static void run_stream(const struct job *job, const struct stream *stream,
		       char *buffer, MPI_Request *requests)
{
	for (size_t done = 0; done < stream->count; done += stream->window) {
		size_t count = smaller(stream->window, stream->count - done);
		char *start = buffer + done * stream->size;

		if (job->rank == SENDER)
			send_window(job, start, stream->size, count, requests);
		else
			receive_window(job, start, stream->size, count,
				       requests);
		MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
	}
}

/* Only the receiver gets a reading. */
static struct ft_reading take_sample(const struct job *job,
				     const struct stream *stream, char *buffer,
				     MPI_Request *requests, size_t number)
{
	struct message all = { SENDER, 0, stream->count * stream->size,
			       number };
	struct ft_reading cost = { 0 };

	if (job->rank == SENDER) {
		message_fill(job, &all, buffer);
		signal_partner(job);
		run_stream(job, stream, buffer, requests);
		signal_partner(job);
		await_partner(job);
		return cost;
	}
	await_partner(job);
	cost = ft_meter_read();
	run_stream(job, stream, buffer, requests);
	await_partner(job);
	cost = ft_meter_since(cost);
	signal_partner(job);
	expect_bytes(job, &all, buffer);
	return cost;
}

static void print_heading(void)
{
	printf("# %8s %7s %9s %12s %12s", "bytes", "window", "messages", "ns",
	       "messages/s");
	if (ft_meter_counts())
		printf(" %10s", "user");
	putchar('\n');
}

static void print_result(const struct stream *stream, double ns, double user)
{
	printf("%10zu %7zu %9zu %12.1f %12.0f", stream->size, stream->window,
	       (WARM_UPS + SAMPLES) * stream->count, ns, FT_NS_PER_S / ns);
	if (ft_meter_counts())
		printf(" %10.1f", user);
	putchar('\n');
	fflush(stdout);
}

static void measure(const struct job *job, const struct stream *stream)
{
	MPI_Request *requests = ft_alloc(stream->window, sizeof(MPI_Request));
	char *buffer = ft_alloc(stream->count, stream->size);
	double ns[WARM_UPS + SAMPLES], user[WARM_UPS + SAMPLES];

	for (size_t i = 0; i < WARM_UPS + SAMPLES; i++) {
		struct ft_reading cost = take_sample(job, stream, buffer,
						     requests, i);

		ns[i] = (double)cost.ns / (double)stream->count;
		user[i] = (double)cost.user / (double)stream->count;
	}
	if (job->rank == RECEIVER)
		print_result(stream, ft_median(ns + WARM_UPS, SAMPLES),
			     ft_median(user + WARM_UPS, SAMPLES));
	free(buffer);
	free(requests);
}

/* Returns at least one. */
static size_t cut_to_fit(size_t count, size_t size, size_t bytes)
{
	if (size > bytes)
		return 1;
	return size ? smaller(count, bytes / size) : count;
}

static struct stream plan_stream(const struct options *options, size_t size)
{
	size_t count = cut_to_fit(options->count, size, SAMPLE_BYTES);
	size_t window = cut_to_fit(options->window, size, WINDOW_BYTES);

	return (struct stream){ size, smaller(window, count), count };
}

static void parse_sizes(struct size_list *list, char **words)
{
	for (; *words; words++) {
		if (list->count == FT_ARRAY_SIZE(list->sizes))
			ft_usage_error("name at most %zu sizes", list->count);
		list->sizes[list->count++] = ft_parse_number("SIZE", *words, 0,
							     1024 * FT_MIB);
	}
	if (!list->count)
		list->sizes[list->count++] = SMALL_SIZE;
}

static void parse_options(struct options *options, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":hI:W:", long_options,
				     NULL)) != -1) {
		switch (option) {
		case 'h':
			fputs(usage, stdout);
			exit(0);
		case 'I':
			options->count = ft_parse_number("-I", optarg, 1,
							 FT_MIB);
			break;
		case 'W':
			options->window = ft_parse_number("-W", optarg, 1,
							  FT_MIB);
			break;
		default:
			ft_option_error(option, argv);
		}
	}
	parse_sizes(&options->list, argv + optind);
}

int main(int argc, char **argv)
{
	struct job job = { .comm = MPI_COMM_WORLD, .section = "rate" };
	struct options options = { .window = 64, .count = 512 };

	parse_options(&options, argc, argv);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(job.comm, &job.rank);
	MPI_Comm_size(job.comm, &job.ranks);
	if (job.ranks != 2) {
		MPI_Finalize();
		ft_usage_error("start two ranks with mpirun");
	}
	job.partner = job.rank ^ 1;

	if (job.rank == RECEIVER)
		print_heading();
	for (size_t i = 0; i < options.list.count; i++) {
		struct stream stream = plan_stream(&options,
						   options.list.sizes[i]);

		measure(&job, &stream);
	}
	/* A provider may crash as it closes, so the last figure comes first. */
	MPI_Barrier(job.comm);
	MPI_Finalize();
	return 0;
}
