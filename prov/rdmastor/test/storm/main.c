/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The storm's command line. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "storm.h"

static const char usage[] =
	"Usage: path-storm [OPTION...] [VARIANT...]\n"
	"\n"
	"Simulates the path lookups of a job whose processes connect all to all,\n"
	"with rdmastor's own code and a modelled subnet administrator (SA).\n"
	"\n"
	"Variants (default: each):\n"
	"  nothing  rdma_resolve_route() for every connection\n"
	"  limit    each process has its own window and cache\n"
	"  tables   the limit, and table queries through umad\n"
	"  all      tables, and a node's processes share window and cache\n"
	"  sharing  the limit and sharing: what a user without umad gets\n"
	"\n"
	"  --nodes N         (default 64)\n"
	"  --per-node N      processes on each (default 16)\n"
	"  --sample N        run only N nodes against their share of the SA, and\n"
	"                    extrapolate; each lookup that waits takes 200 bytes\n"
	"  --bystanders N    hosts in the subnet beyond the job's (default 0)\n"
	"  --peers N         connect to only the next N ranks\n"
	"  --post-usec N     time between a process's connects (default 2)\n"
	"  --scattered       each process takes its peers in an order of its own\n"
	"  --rate N          queries that the SA answers a second (default 51500)\n"
	"  --queue N         the SA drops once N queries wait, as well as once 10 s\n"
	"                    of work does\n"
	"  --ignore-tables   the SA drops every table query\n"
	"  --old-kernel      rdma_resolve_route() sends once, as in Linux before 2021\n"
	"  --seed N          (default 1)\n"
	"  --help\n"
	"\n"
	"\"fewer\" and \"faster\" compare with one query for each lookup, none lost.\n";

static const char *const variant_names[STORM_VARIANTS] = {
	[STORM_NOTHING] = "nothing", [STORM_LIMIT] = "limit",
	[STORM_TABLES] = "tables",   [STORM_ALL] = "all",
	[STORM_SHARING] = "sharing",
};

static struct storm_setup setup;
static bool wants_help;

/* Each is a number within limits, or a flag. */
static const struct setting {
	const char *name;
	uint64_t *number;
	uint64_t least;
	uint64_t most;
	bool *flag;
} settings[] = {
	{ "nodes", &setup.nodes, 4, 16384, NULL },
	{ "per-node", &setup.per_node, 1, 1024, NULL },
	{ "sample", &setup.sample, 1, 16384, NULL },
	{ "bystanders", &setup.bystanders, 0, 16384, NULL },
	{ "peers", &setup.peers, 1, UINT32_MAX, NULL },
	{ "post-usec", &setup.post_usec, 0, 10000, NULL },
	{ "rate", &setup.rate, 1, 10000000, NULL },
	{ "queue", &setup.queue, 1, 65536, NULL },
	{ "seed", &setup.seed, 0, UINT32_MAX, NULL },
	{ "scattered", .flag = &setup.is_scattered },
	{ "ignore-tables", .flag = &setup.ignores_tables },
	{ "old-kernel", .flag = &setup.is_old_kernel },
	{ "help", .flag = &wants_help },
};

static bool apply(const struct setting *setting, const char *text)
{
	char *end;

	if (setting->flag) {
		*setting->flag = true;
		return true;
	}
	*setting->number = strtoull(text, &end, 10);
	if (*text && !*end && *setting->number >= setting->least &&
	    *setting->number <= setting->most)
		return true;
	fprintf(stderr,
		"path-storm: --%s takes a number from %" PRIu64 " to %" PRIu64
		"\n",
		setting->name, setting->least, setting->most);
	return false;
}

static bool parse_options(int argc, char **argv)
{
	struct option options[RS_ARRAY_SIZE(settings) + 1] = { 0 };
	int found;

	for (size_t i = 0; i < RS_ARRAY_SIZE(settings); i++)
		options[i] = (struct option){ settings[i].name,
					      !settings[i].flag, NULL, (int)i };
	while ((found = getopt_long(argc, argv, "", options, NULL)) != -1)
		if (found == '?' || !apply(&settings[found], optarg))
			return false;
	return true;
}

static bool choose(bool *chosen, const char *name)
{
	for (size_t i = 0; i < STORM_VARIANTS; i++)
		if (!strcmp(name, variant_names[i])) {
			chosen[i] = true;
			return true;
		}
	fprintf(stderr, "path-storm: there is no variant '%s'\n", name);
	return false;
}

static void report(enum storm_variant variant)
{
	struct storm_result result;

	setup.variant = variant;
	result = storm_run(&setup);
	printf("%-8s %12" PRIu64 " %7" PRIu64 " %12" PRIu64 " %10" PRIu64
	       " %9.1f %9.1f",
	       variant_names[variant], result.queries, result.tables,
	       result.drops, result.failed, (double)result.time / 1e6,
	       (double)result.work / 1e6);
	if (!result.failed)
		printf(" %8.1f %7.1f",
		       (double)result.lookups / (double)result.queries,
		       (double)storm_plain_time(&setup, &result) /
			       (double)result.time);
	putchar('\n');
	fflush(stdout);
}

int main(int argc, char **argv)
{
	bool chosen[STORM_VARIANTS] = { 0 }, is_valid;

	setup = storm_defaults;
	is_valid = parse_options(argc, argv);
	for (int i = optind; is_valid && i < argc; i++)
		is_valid = choose(chosen, argv[i]);
	if (!is_valid) {
		fputs("Try 'path-storm --help'.\n", stderr);
		return 2;
	}
	if (wants_help) {
		fputs(usage, stdout);
		return 0;
	}

	printf("Simulated: %" PRIu64 " nodes of %" PRIu64, setup.nodes,
	       setup.per_node);
	if (setup.sample && setup.sample < setup.nodes)
		printf(", extrapolated from %" PRIu64 " nodes", setup.sample);
	printf("\n%-8s %12s %7s %12s %10s %9s %9s %8s %7s\n", "variant",
	       "queries", "tables", "drops", "failed", "time/ms", "SA/ms",
	       "fewer", "faster");
	for (int i = 0; i < STORM_VARIANTS; i++)
		if (chosen[i] || optind == argc)
			report((enum storm_variant)i);
	return 0;
}
