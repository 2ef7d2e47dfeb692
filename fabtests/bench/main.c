/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-bench: its command line, its cases and its table. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/transfer.h"
#include "common/program.h"

#define UNSET SIZE_MAX

static const char usage[] =
	"Usage: rdmastor-bench --one-thread [OPTION...]\n"
	"\n"
	"Prints the median cost of a tagged message, sender and receiver together.\n"
	"\n"
	"  --one-thread  drive both endpoints from one thread\n"
	"  -p PROVIDER   the provider (default: libfabric's first choice)\n"
	"  -s ADDRESS    the source address\n"
	"  --case NAME   run only this case; may be repeated\n"
	"  -S SIZE       bytes in a message, with an optional k, m or g\n"
	"  -W WINDOW     messages under way at once\n"
	"  -I COUNT      messages in a sample, rounded up to whole windows\n"
	"  -v            verify every byte, which adds to the cost\n"
	"  -h, --help    show this help\n"
	"\n"
	"-S and -W change the named cases. With no --case, they describe one of\n"
	"your own.\n"
	"\n"
	"Cases:\n";

static const struct bench_case cases[] = {
	{ "single", 64, 1, 256, false },
	{ "stream", 64, 64, 1024, false },
	{ "reverse", 64, 1024, 1024, true },
	{ "medium", 64 * FT_KIB, 16, 32, false },
	{ "large", FT_MIB, 4, 4, false },
};

static const struct bench_case custom_case = { "custom", 64, 64, 64, false };

struct options {
	struct ft_endpoint_options endpoint;
	unsigned int chosen; /* a bit for each of cases[] */
	size_t size;
	size_t window;
	size_t iterations;
	bool one_thread;
	bool verify;
};

static _Noreturn void show_help(void)
{
	fputs(usage, stdout);
	for (size_t i = 0; i < FT_ARRAY_SIZE(cases); i++)
		printf("  %-8s %zu bytes, %zu at a time%s\n", cases[i].name,
		       cases[i].size, cases[i].window,
		       cases[i].reverse ? ", receives in reverse order" : "");
	exit(0);
}

static unsigned int parse_case(const char *name)
{
	for (size_t i = 0; i < FT_ARRAY_SIZE(cases); i++)
		if (!strcmp(name, cases[i].name))
			return 1U << i;
	ft_usage_error("there is no case '%s'", name);
}

static void parse_options(struct options *options, int argc, char **argv)
{
	enum {
		ONE_THREAD = 256,
		CASE
	};
	static const struct option long_options[] = {
		{ "one-thread", no_argument, NULL, ONE_THREAD },
		{ "case", required_argument, NULL, CASE },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:s:S:W:I:vh", long_options,
				     NULL)) != -1) {
		switch (option) {
		case ONE_THREAD:
			options->one_thread = true;
			break;
		case CASE:
			options->chosen |= parse_case(optarg);
			break;
		case 'p':
			options->endpoint.provider = optarg;
			break;
		case 's':
			options->endpoint.source = optarg;
			break;
		case 'S':
			options->size = ft_parse_number("-S", optarg, 0,
							1 << 30);
			break;
		case 'W':
			options->window = ft_parse_number("-W", optarg, 1,
							  1 << 20);
			break;
		case 'I':
			options->iterations = ft_parse_number("-I", optarg, 1,
							      1 << 30);
			break;
		case 'v':
			options->verify = true;
			break;
		case 'h':
			show_help();
		default:
			ft_option_error(option, argv);
		}
	}
	if (optind < argc)
		ft_usage_error("unexpected argument '%s'", argv[optind]);
	/* Upstream fabtests take a command with no address to mean a server. */
	if (!options->one_thread)
		ft_usage_error("name the mode, which is --one-thread");
}

static void run_case(struct ft_pair *pair, struct bench_case shape,
		     const struct options *options)
{
	double nanoseconds;

	if (options->size != UNSET)
		shape.size = options->size;
	if (options->window != UNSET)
		shape.window = options->window;
	if (options->iterations != UNSET)
		shape.iterations = options->iterations;

	nanoseconds = bench_measure(pair, &shape, options->verify);
	printf("%-8s %10zu %7zu %12.0f %10.1f\n", shape.name, shape.size,
	       shape.window, nanoseconds,
	       (double)shape.size * 1e3 / nanoseconds);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct options options = {
		.endpoint.threading = FI_THREAD_DOMAIN,
		.size = UNSET,
		.window = UNSET,
		.iterations = UNSET,
	};
	struct ft_pair pair;

	parse_options(&options, argc, argv);
	ft_pair_open(&pair, &options.endpoint);
	printf("# %s on %s\n", pair.sender.info->fabric_attr->prov_name,
	       pair.sender.info->domain_attr->name);
	printf("%-8s %10s %7s %12s %10s\n", "# case", "bytes", "window",
	       "ns/message", "MB/s");

	if (!options.chosen &&
	    (options.size != UNSET || options.window != UNSET)) {
		run_case(&pair, custom_case, &options);
	} else {
		for (size_t i = 0; i < FT_ARRAY_SIZE(cases); i++)
			if (!options.chosen || options.chosen & 1U << i)
				run_case(&pair, cases[i], &options);
	}
	ft_pair_close(&pair);
	return 0;
}
