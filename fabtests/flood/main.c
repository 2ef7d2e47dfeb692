/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-flood: its command line. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/program.h"
#include "flood/modes.h"

static const char usage[] =
	"Usage: rdmastor-flood [OPTION...]\n"
	"\n"
	"Starts two processes that flood each other with messages of mixed sizes,\n"
	"and verifies their order and every byte.\n"
	"\n"
	"  -p PROVIDER        the provider (default: libfabric's first choice)\n"
	"  -s ADDRESS         the source address\n"
	"  -I COUNT           messages from each sending thread (2000)\n"
	"  -S SIZE            the largest message, with an optional k, m or g (128k)\n"
	"  -W WINDOW          sends, and receives, under way at once (64)\n"
	"  --mode MODE        one of those below (two-way)\n"
	"  --threads COUNT    threads in each process, in the mode 'threads' (4)\n"
	"  --untagged         use fi_msg(3) in place of fi_tagged(3)\n"
	"  --seed NUMBER      picks the sizes and the bytes (1)\n"
	"  --timeout SECONDS  fail after this long with no progress (30)\n"
	"  -h, --help         show this help\n"
	"\n"
	"Modes:\n";

enum {
	MODE = 256,
	THREADS,
	UNTAGGED,
	SEED,
	TIMEOUT
};

static const struct option long_options[] = {
	{ "mode", required_argument, NULL, MODE },
	{ "threads", required_argument, NULL, THREADS },
	{ "untagged", no_argument, NULL, UNTAGGED },
	{ "seed", required_argument, NULL, SEED },
	{ "timeout", required_argument, NULL, TIMEOUT },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static _Noreturn void show_help(void)
{
	fputs(usage, stdout);
	for (const struct flood_mode *mode = flood_modes; mode->name; mode++)
		printf("  %-15s %s\n", mode->name, mode->summary);
	exit(0);
}

static const struct flood_mode *parse_mode(const char *name)
{
	for (const struct flood_mode *mode = flood_modes; mode->name; mode++)
		if (!strcmp(name, mode->name))
			return mode;
	ft_usage_error("there is no mode '%s'", name);
}

static void parse_options(struct flood *flood,
			  struct ft_endpoint_options *endpoint, int argc,
			  char **argv)
{
	struct flow_config *flow = &flood->flow;
	int option;

	while ((option = getopt_long(argc, argv, ":p:s:I:S:W:h", long_options,
				     NULL)) != -1) {
		switch (option) {
		case 'p':
			endpoint->provider = optarg;
			break;
		case 's':
			endpoint->source = optarg;
			break;
		case 'I':
			flood->messages = ft_parse_number("-I", optarg, 1,
							  1 << 30);
			break;
		case 'S':
			flow->max_size = ft_parse_number("-S", optarg, 0,
							 1 << 30);
			break;
		case 'W':
			flow->window = ft_parse_number("-W", optarg, 1,
						       1 << 20);
			break;
		case MODE:
			flood->mode = parse_mode(optarg);
			break;
		case THREADS:
			flood->threads = (unsigned int)ft_parse_number(
				"--threads", optarg, 1, 1024);
			break;
		case UNTAGGED:
			flow->untagged = true;
			break;
		case SEED:
			flow->seed = ft_parse_number("--seed", optarg, 0,
						     SIZE_MAX);
			break;
		case TIMEOUT:
			flow->timeout = (unsigned int)ft_parse_number(
				"--timeout", optarg, 1, 86400);
			break;
		case 'h':
			show_help();
		default:
			ft_option_error(option, argv);
		}
	}
	if (optind < argc)
		ft_usage_error("unexpected argument '%s'", argv[optind]);
}

static void run_mode(struct process *process, const void *argument)
{
	const struct flood *flood = argument;

	flood->mode->run(process, flood);
}

int main(int argc, char **argv)
{
	struct ft_endpoint_options endpoint = { .threading = FI_THREAD_DOMAIN };
	struct flood flood = {
		.mode = flood_modes,
		.messages = 2000,
		.flow.window = 64,
		.flow.max_size = 128 * FT_KIB,
		.flow.seed = 1,
		.flow.timeout = 30,
	};

	parse_options(&flood, &endpoint, argc, argv);
	if (flood.mode->threaded) {
		if (flood.flow.untagged)
			ft_usage_error(
				"threads need tags to tell their messages apart");
		if (!flood.threads)
			flood.threads = 4;
		endpoint.threading = FI_THREAD_SAFE;
	} else if (flood.threads) {
		ft_usage_error("--threads needs --mode threads");
	}

	if (!process_run_pair(&endpoint, run_mode, &flood))
		ft_fail("%s failed with seed %" PRIu64, flood.mode->name,
			flood.flow.seed);
	printf("%s: every flow of %zu messages arrived in order and intact\n",
	       flood.mode->name, flood.messages);
	return 0;
}
