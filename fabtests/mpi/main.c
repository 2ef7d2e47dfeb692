/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-mpi-check: its command line, and the running of sections. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/check.h"

static const char usage[] =
	"Usage: mpirun -n RANKS rdmastor-mpi-check [OPTION...] [SECTION...]\n"
	"\n"
	"Exercises MPI's messages and windows on two or more ranks, and verifies\n"
	"every byte. It runs all sections but 'shared' and 'threads' unless some\n"
	"are named. Naming 'threads' puts the whole run under MPI_THREAD_MULTIPLE.\n"
	"\n"
	"  --quick     stop at 1 MiB and 100 unexpected messages; skip MPI_Win_allocate\n"
	"  --rounds N  run the sections so many times\n"
	"  -h, --help  show this help\n"
	"\n"
	"Sections:\n";

static const struct section {
	const char *name;
	void (*run)(const struct job *job);
	bool in_pairs;
	const char *summary;
	bool prints_result;
} sections[] = {
	{ "sizes", check_sizes, false,
	  "each size, and a byte either side of each threshold", false },
	{ "self", check_self, false, "messages to oneself", false },
	{ "probe", check_probe, true, "MPI_Probe at each size", false },
	{ "mprobe", check_matched_probe, true, "MPI_Mprobe at each size",
	  false },
	{ "ssend", check_synchronous, true,
	  "synchronous sends wait for their receives", false },
	{ "wildcards", check_wildcards, false,
	  "each sender's messages keep their order", false },
	{ "order", check_posting_order, true,
	  "exact and wildcard receives match as posted", false },
	{ "cancel", check_cancel, true, "cancelled receives lose no message",
	  false },
	{ "truncate", check_truncation, true,
	  "messages longer than their buffers", false },
	{ "collectives", check_collectives, false,
	  "broadcast, gather, all-to-all and reduce", false },
	{ "unexpected", check_unexpected, true,
	  "the last of many, small and large, comes first", false },
	{ "fence", check_under_fence, false,
	  "put, get and the atomic calls between fences", false },
	{ "lock", check_under_lock, false,
	  "the same under locks, which exclude; flushes", false },
	{ "dynamic", check_dynamic_window, false,
	  "the same on a dynamic window", false },
	{ "shared", check_shared_window, false,
	  "the ranks of a host share a window's memory", false },
	{ "threads", check_threads, false,
	  "threads send, receive and use a window at once", false },
	{ "latency", measure_latency, true, "times a small message", true },
	{ "bandwidth", measure_bandwidth, true, "times large messages", true },
};

static _Noreturn void show_help(void)
{
	fputs(usage, stdout);
	for (size_t i = 0; i < FT_ARRAY_SIZE(sections); i++)
		printf("  %-12s %s\n", sections[i].name, sections[i].summary);
	exit(0);
}

static unsigned int parse_section(const char *name)
{
	for (size_t i = 0; i < FT_ARRAY_SIZE(sections); i++)
		if (!strcmp(name, sections[i].name))
			return 1U << i;
	ft_usage_error("there is no section '%s'", name);
}

/* Returns a bit for each section to run. */
static unsigned int parse_options(struct job *job, size_t *rounds, int argc,
				  char **argv)
{
	enum {
		QUICK = 256,
		ROUNDS
	};
	static const struct option long_options[] = {
		{ "quick", no_argument, NULL, QUICK },
		{ "rounds", required_argument, NULL, ROUNDS },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	unsigned int chosen = 0;
	int option;

	while ((option = getopt_long(argc, argv, ":h", long_options, NULL)) !=
	       -1) {
		if (option == 'h')
			show_help();
		else if (option == QUICK)
			job->quick = true;
		else if (option == ROUNDS)
			*rounds = ft_parse_number("--rounds", optarg, 1,
						  SIZE_MAX);
		else
			ft_option_error(option, argv);
	}
	while (optind < argc)
		chosen |= parse_section(argv[optind++]);
	return chosen ? chosen :
			~(parse_section("shared") | parse_section("threads"));
}

/* An MPI may take other paths for threads, so ask only when they are needed. */
static void start_mpi(unsigned int chosen)
{
	bool threaded = chosen & parse_section("threads");
	int wanted = threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
	int provided;

	MPI_Init_thread(NULL, NULL, wanted, &provided);
	if (provided < wanted)
		ft_fail("this MPI does not offer MPI_THREAD_MULTIPLE");
}

static void run_section(struct job *job, const struct section *section)
{
	bool left_out = section->in_pairs && job->partner == MPI_PROC_NULL;

	job->section = section->name;
	MPI_Comm_split(MPI_COMM_WORLD, left_out, job->rank, &job->comm);
	if (!left_out)
		section->run(job);
	MPI_Comm_free(&job->comm);

	/* It has passed only when it has passed on every rank. */
	MPI_Barrier(MPI_COMM_WORLD);
	if (job->rank == 0 && !section->prints_result)
		printf("%-14s ok: %s\n", section->name, section->summary);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct job job = { 0 };
	size_t rounds = 1;
	unsigned int chosen = parse_options(&job, &rounds, argc, argv);

	start_mpi(chosen);
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
	if (job.ranks < 2) {
		MPI_Finalize();
		ft_usage_error("start two or more ranks with mpirun");
	}
	job.partner = (job.rank ^ 1) < job.ranks ? job.rank ^ 1 : MPI_PROC_NULL;

	while (rounds--)
		for (size_t i = 0; i < FT_ARRAY_SIZE(sections); i++)
			if (chosen & 1U << i)
				run_section(&job, &sections[i]);
	if (job.rank == 0)
		printf("All checks passed on %d ranks.\n", job.ranks);
	fflush(stdout);
	MPI_Finalize();
	return 0;
}
