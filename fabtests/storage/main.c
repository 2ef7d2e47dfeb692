/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-storage: its command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/program.h"
#include "storage/live.h"
#include "storage/report.h"
#include "storage/stall.h"

static const char usage[] =
	"Usage: rdmastor-storage [OPTION...]\n"
	"\n"
	"Runs a server whose threads READ and verify lists of 16 pages of 4 KiB for\n"
	"many clients. It stalls some clients, and shows what the others keep of\n"
	"their throughput.\n"
	"\n"
	"  -p PROVIDER      the provider (default: libfabric's first choice)\n"
	"  -s ADDRESS       the source address\n"
	"  -W WINDOW        requests in each round of a client (4)\n"
	"  --clients COUNT  clients, each with an endpoint of its own (64)\n"
	"  --threads COUNT  the server's threads (4)\n"
	"  --mode MODE      only 'async', or only 'waiting', the baseline whose\n"
	"                   threads wait for their READs\n"
	"  --case CASE      only this case; may be repeated\n"
	"  --stall MSEC     how long a stall lasts (6000)\n"
	"  --before MSEC    how long to measure before it (3000)\n"
	"  --pace MSEC      the least time between the starts of a client's rounds (0)\n"
	"  -h, --help       show this help\n"
	"\n"
	"Cases:\n"
	"  none     no client is stalled, which shows the noise\n"
	"  one      one is\n"
	"  quarter  a quarter of them are\n"
	"  single   one client runs alone, with 16 requests in each round\n";

enum {
	CLIENTS = 256,
	THREADS,
	MODE,
	CASE,
	STALL,
	BEFORE,
	PACE
};

static const struct option long_options[] = {
	{ "clients", required_argument, NULL, CLIENTS },
	{ "threads", required_argument, NULL, THREADS },
	{ "mode", required_argument, NULL, MODE },
	{ "case", required_argument, NULL, CASE },
	{ "stall", required_argument, NULL, STALL },
	{ "before", required_argument, NULL, BEFORE },
	{ "pace", required_argument, NULL, PACE },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

enum test_case {
	NONE,
	ONE,
	QUARTER,
	SINGLE
};

static const char *const case_names[] = { "none", "one", "quarter", "single" };

struct settings {
	struct ft_endpoint_options endpoint;
	struct trial trial;
	uint32_t clients, threads;
	/* A bit for each that was chosen. None means all. */
	unsigned int modes, cases;
};

static unsigned int parse_mode(const char *name)
{
	for (enum server_mode mode = 0; mode <= SERVER_WAITING; mode++)
		if (!strcmp(name, report_mode_name(mode)))
			return 1U << mode;
	ft_usage_error("there is no mode '%s'", name);
}

static unsigned int parse_case(const char *name)
{
	for (size_t i = 0; i < FT_ARRAY_SIZE(case_names); i++)
		if (!strcmp(name, case_names[i]))
			return 1U << i;
	ft_usage_error("there is no case '%s'", name);
}

static uint32_t parse_count(const char *option, size_t min, size_t max)
{
	return (uint32_t)ft_parse_number(option, optarg, min, max);
}

static uint64_t parse_time(const char *option, size_t min, size_t max)
{
	return ft_parse_number(option, optarg, min, max) * NS_PER_MS;
}

static void parse_options(struct settings *settings, int argc, char **argv)
{
	struct trial *trial = &settings->trial;
	int option;

	while ((option = getopt_long(argc, argv, ":p:s:W:h", long_options,
				     NULL)) != -1) {
		switch (option) {
		case 'p':
			settings->endpoint.provider = optarg;
			break;
		case 's':
			settings->endpoint.source = optarg;
			break;
		case 'W':
			trial->depth = parse_count("-W", 1, CLIENT_MAX_DEPTH);
			break;
		case CLIENTS:
			settings->clients = parse_count("--clients", 4,
							STALL_MAX_CLIENTS);
			break;
		case THREADS:
			settings->threads = parse_count("--threads", 1, 256);
			break;
		case MODE:
			settings->modes |= parse_mode(optarg);
			break;
		case CASE:
			settings->cases |= parse_case(optarg);
			break;
		case STALL:
			trial->stall = parse_time("--stall", 1, STALL_LIMIT_MS);
			break;
		case BEFORE:
			trial->before = parse_time("--before", 1, 3600000);
			break;
		case PACE:
			trial->period = parse_time("--pace", 0, 60000);
			break;
		case 'h':
			fputs(usage, stdout);
			exit(0);
		default:
			ft_option_error(option, argv);
		}
	}
	if (optind < argc)
		ft_usage_error("unexpected argument '%s'", argv[optind]);
}

static bool chosen(unsigned int set, unsigned int member)
{
	return !set || set & 1U << member;
}

static void run_case(struct rig *rig, struct trial trial, enum test_case which)
{
	struct outcome outcome;

	if (which == SINGLE) {
		trial_run_single(rig, trial.mode, trial.before);
		report_single(rig, trial.mode);
		return;
	}
	trial.victims = which == QUARTER ? rig->client_count / 4 : which == ONE;
	trial.victim_depth = trial.depth;
	trial.warm_up = trial.before / 4;
	outcome = trial_run(rig, &trial);
	report_trial(&trial, &outcome);
}

int main(int argc, char **argv)
{
	struct settings settings = {
		.endpoint = { .threading = FI_THREAD_SAFE, .rma = true },
		.trial = { .depth = 4,
			   .before = 3 * FT_NS_PER_S,
			   .stall = 6 * FT_NS_PER_S },
		.clients = 64,
		.threads = 4,
	};
	struct trial *trial = &settings.trial;
	struct rig *rig;

	parse_options(&settings, argc, argv);
	rig = live_open(&settings.endpoint, settings.clients, settings.threads);
	if (settings.cases != 1U << SINGLE)
		report_heading();
	for (enum test_case which = NONE; which <= SINGLE; which++)
		for (trial->mode = SERVER_ASYNC; trial->mode <= SERVER_WAITING;
		     trial->mode++)
			if (chosen(settings.cases, which) &&
			    chosen(settings.modes, trial->mode))
				run_case(rig, *trial, which);
	live_close(rig);
	return 0;
}
