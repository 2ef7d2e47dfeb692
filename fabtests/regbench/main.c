/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-regbench: its command line, its cases and its tables. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/program.h"
#include "regbench/mappings.h"
#include "regbench/ranges.h"

static const char usage[] =
	"Usage: rdmastor-regbench [OPTION...]\n"
	"\n"
	"Prints the median cost of registering memory and letting go of it. For page\n"
	"lists it prints each way that applies: the client's cost, the whole cost with\n"
	"a peer's read of the list, and how many mappings took which way.\n"
	"\n"
	"  -p PROVIDER        the provider (default: libfabric's first choice)\n"
	"  -s ADDRESS         the source address\n"
	"  --case NAME        run only this case; may be repeated\n"
	"  --max-pages COUNT  page lists double from 1 page up to this (default: 256)\n"
	"  -I COUNT           calls in a sample (default: enough for each case)\n"
	"  -h, --help         show this help\n"
	"\n"
	"With no --case, it runs all that the provider has calls for. Some pin up to\n"
	"100 MiB, which 'ulimit -l' must allow.\n"
	"\n"
	"Cases:\n";

static const struct range_case range_cases[] = {
	{ "verbs", "ibv_reg_mr and ibv_dereg_mr of 1 MiB", RANGE_VERBS, FT_MIB,
	  1, 32 },
	{ "hit", "fi_mr_reg and fi_close of the same 1 MiB, for local access",
	  RANGE_LOCAL, FT_MIB, 1, 1000 },
	{ "hit-10", "the same, of 10 pages in turn", RANGE_LOCAL, 0, 10, 1000 },
	{ "hit-10000", "the same, of 10,000 pages in turn", RANGE_LOCAL, 0,
	  10000, 1000 },
	{ "miss", "the same, of a new 1 MiB each time", RANGE_LOCAL, FT_MIB, 0,
	  8 },
	{ "remote", "as hit, for remote access too", RANGE_REMOTE, FT_MIB, 1,
	  256 },
	{ "grant", "grant and revoke of a window on the same 1 MiB",
	  RANGE_GRANT, FT_MIB, 1, 256 },
};

static const struct list_layout list_cases[] = {
	{ "adjacent", "map and release of adjacent pages from the pool", true,
	  false },
	{ "scattered", "the same, of scattered pages from the pool", true,
	  true },
	{ "private", "the same, of scattered private pages", false, true },
};

static const char *const way_names[WAY_COUNT] = {
	[FI_RDMASTOR_WAY_AUTO] = "auto",
	[FI_RDMASTOR_WAY_MERGE] = "merge",
	[FI_RDMASTOR_WAY_ALIAS] = "alias",
	[FI_RDMASTOR_WAY_BOUNCE] = "bounce",
	[FI_RDMASTOR_WAY_CHUNKS] = "chunks",
};

struct options {
	struct ft_endpoint_options endpoint;
	unsigned int ranges; /* a bit for each of range_cases[] */
	unsigned int lists;  /* a bit for each of list_cases[] */
	size_t max_pages;
	size_t calls;
};

static _Noreturn void show_help(void)
{
	fputs(usage, stdout);
	for (size_t i = 0; i < FT_ARRAY_SIZE(range_cases); i++)
		printf("  %-10s %s\n", range_cases[i].name,
		       range_cases[i].summary);
	for (size_t i = 0; i < FT_ARRAY_SIZE(list_cases); i++)
		printf("  %-10s %s\n", list_cases[i].name,
		       list_cases[i].summary);
	exit(0);
}

static void choose_case(struct options *options, const char *name)
{
	for (size_t i = 0; i < FT_ARRAY_SIZE(range_cases); i++)
		if (!strcmp(name, range_cases[i].name)) {
			options->ranges |= 1U << i;
			return;
		}
	for (size_t i = 0; i < FT_ARRAY_SIZE(list_cases); i++)
		if (!strcmp(name, list_cases[i].name)) {
			options->lists |= 1U << i;
			return;
		}
	ft_usage_error("there is no case '%s'", name);
}

static void choose_all(struct options *options, bool has_pools)
{
	for (size_t i = 0; i < FT_ARRAY_SIZE(range_cases); i++)
		if (has_pools || range_cases[i].call != RANGE_GRANT)
			options->ranges |= 1U << i;
	options->lists = has_pools ? ~0U : 0;
}

static void parse_options(struct options *options, int argc, char **argv)
{
	enum {
		CASE = 256,
		MAX_PAGES
	};
	static const struct option long_options[] = {
		{ "case", required_argument, NULL, CASE },
		{ "max-pages", required_argument, NULL, MAX_PAGES },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:s:I:h", long_options,
				     NULL)) != -1) {
		switch (option) {
		case CASE:
			choose_case(options, optarg);
			break;
		case MAX_PAGES:
			options->max_pages = ft_parse_number(
				"--max-pages", optarg, 1, LIST_MAX_PAGES);
			break;
		case 'p':
			options->endpoint.provider = optarg;
			break;
		case 's':
			options->endpoint.source = optarg;
			break;
		case 'I':
			options->calls = ft_parse_number("-I", optarg, 1,
							 1 << 30);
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

/* Prints which provider this is, and returns whether it has the pools. */
static bool introduce_provider(const struct ft_endpoint_options *options)
{
	struct ft_endpoint endpoint;
	bool has_pools;

	ft_endpoint_open(&endpoint, options);
	printf("# %s on %s\n", endpoint.info->fabric_attr->prov_name,
	       endpoint.info->domain_attr->name);
	has_pools = pools_open(endpoint.domain).ops;
	ft_endpoint_close(&endpoint);
	return has_pools;
}

static void run_ranges(const struct options *options)
{
	printf("%-10s %10s\n", "# case", "ns/call");
	for (size_t i = 0; i < FT_ARRAY_SIZE(range_cases); i++) {
		struct range_case shape = range_cases[i];

		if (!(options->ranges & 1U << i))
			continue;
		if (options->calls)
			shape.calls = options->calls;
		printf("%-10s %10.0f\n", shape.name,
		       range_measure(&shape, &options->endpoint));
	}
}

static void run_list(const struct options *options,
		     const struct list_layout *layout, size_t length)
{
	struct mapping_result results[WAY_COUNT];

	mappings_measure(layout, length, options->calls, &options->endpoint,
			 results);
	for (size_t way = 0; way < WAY_COUNT; way++) {
		const struct mapping_result *result = &results[way];

		if (way != FI_RDMASTOR_WAY_AUTO && !result->taken[way])
			continue;
		printf("%-10s %5zu %-6s %10.0f %10.0f", layout->name, length,
		       way_names[way], result->client, result->whole);
		for (size_t each = FI_RDMASTOR_WAY_MERGE; each < WAY_COUNT;
		     each++)
			printf(" %7zu", result->taken[each]);
		putchar('\n');
	}
}

static void run_lists(const struct options *options)
{
	printf("%-10s %5s %-6s %10s %10s", "# case", "pages", "way",
	       "client ns", "whole ns");
	for (size_t way = FI_RDMASTOR_WAY_MERGE; way < WAY_COUNT; way++)
		printf(" %7s", way_names[way]);
	putchar('\n');
	for (size_t i = 0; i < FT_ARRAY_SIZE(list_cases); i++) {
		if (!(options->lists & 1U << i))
			continue;
		for (size_t length = 1; length <= options->max_pages;
		     length *= 2)
			run_list(options, &list_cases[i], length);
	}
}

int main(int argc, char **argv)
{
	struct options options = {
		.endpoint = { .threading = FI_THREAD_DOMAIN, .rma = true },
		.max_pages = LIST_MAX_PAGES,
	};
	bool has_pools;

	/* Rows come slowly, and a reader may be following a file. */
	setlinebuf(stdout);
	parse_options(&options, argc, argv);
	has_pools = introduce_provider(&options.endpoint);
	if (!options.ranges && !options.lists)
		choose_all(&options, has_pools);
	if (options.ranges)
		run_ranges(&options);
	if (options.lists)
		run_lists(&options);
	return 0;
}
