/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-soak: its command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/program.h"
#include "soak/supervisor.h"

#define MAX_SECONDS ((size_t)30 * 24 * 3600)

static const char usage[] =
	"Usage: rdmastor-soak [OPTION...]\n"
	"\n"
	"Starts four processes that exchange tagged messages, reads and writes of\n"
	"random sizes, in memory that they keep remapping. Two of them are killed\n"
	"and restarted again and again. It fails on a wrong byte, a hang or an\n"
	"error with a live peer, and if the memory or descriptors of the other two\n"
	"grow.\n"
	"\n"
	"  -p PROVIDER        the provider (default: libfabric's first choice)\n"
	"  -s ADDRESS         the source address\n"
	"  -B PORT            the first of the 1024 ports that it uses (9300)\n"
	"  -S SIZE            the largest transfer, up to 8m (8m)\n"
	"  --seconds NUMBER   how long to run, though for eight kills at least (60)\n"
	"  --threads COUNT    client threads in each process, and server threads (2)\n"
	"  --seed NUMBER      picks the sizes, the bytes and the victims (1)\n"
	"  --timeout SECONDS  take an exchange that lasts so long for a hang (120)\n"
	"  --plant FAULT      show that a check works: byte, memory, descriptor or\n"
	"                     hang\n"
	"  -h, --help         show this help\n";

enum {
	SECONDS = 256,
	THREADS,
	SEED,
	TIMEOUT,
	PLANT
};

static const struct option long_options[] = {
	{ "seconds", required_argument, NULL, SECONDS },
	{ "threads", required_argument, NULL, THREADS },
	{ "seed", required_argument, NULL, SEED },
	{ "timeout", required_argument, NULL, TIMEOUT },
	{ "plant", required_argument, NULL, PLANT },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static enum plant parse_plant(const char *name)
{
	static const char *const names[] = {
		[PLANT_BYTE] = "byte",
		[PLANT_MEMORY] = "memory",
		[PLANT_DESCRIPTOR] = "descriptor",
		[PLANT_HANG] = "hang",
	};

	for (size_t i = PLANT_BYTE; i < FT_ARRAY_SIZE(names); i++)
		if (!strcmp(name, names[i]))
			return (enum plant)i;
	ft_usage_error("there is no fault '%s'", name);
}

static void parse_option(struct soak_options *options, int option, char **argv)
{
	switch (option) {
	case 'p':
		options->endpoint.provider = optarg;
		break;
	case 's':
		options->endpoint.source = optarg;
		break;
	case 'B':
		options->first_port = ft_parse_number("-B", optarg, 1,
						      UINT16_MAX - PORTS);
		break;
	case 'S':
		options->max_size = ft_parse_number("-S", optarg, 0,
						    8 * FT_MIB);
		break;
	case SECONDS:
		options->seconds = ft_parse_number("--seconds", optarg, 1,
						   MAX_SECONDS);
		break;
	case THREADS:
		options->threads = ft_parse_number("--threads", optarg, 1,
						   MAX_THREADS / 2);
		break;
	case SEED:
		options->seed = ft_parse_number("--seed", optarg, 0, SIZE_MAX);
		break;
	case TIMEOUT:
		options->timeout = ft_parse_number("--timeout", optarg, 1,
						   MAX_SECONDS);
		break;
	case PLANT:
		options->plant = parse_plant(optarg);
		break;
	case 'h':
		fputs(usage, stdout);
		exit(0);
	default:
		ft_option_error(option, argv);
	}
}

int main(int argc, char **argv)
{
	struct soak_options options = {
		.endpoint = { .threading = FI_THREAD_SAFE, .rma = true },
		.first_port = 9300,
		.seconds = 60,
		.timeout = 120,
		.threads = 2,
		.max_size = 8 * FT_MIB,
		.seed = 1,
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:s:B:S:h", long_options,
				     NULL)) != -1)
		parse_option(&options, option, argv);
	if (optind < argc)
		ft_usage_error("unexpected argument '%s'", argv[optind]);
	supervise(&options);
	return 0;
}
