/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-floor: its command line and its cases. It samples and reports with
 * the code of rdmastor-bench, so that the figures of the two can be compared.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/measure.h"
#include "bench/plan.h"
#include "bench/report.h"
#include "common/program.h"
#include "floor/pair.h"

static const char usage[] =
	"Usage: rdmastor-floor -s ADDRESS [OPTION...]\n"
	"\n"
	"Prints the median cost of a message in raw verbs: the work that rdmastor's\n"
	"protocol gives the device, and nothing else. One thread drives both ends.\n"
	"\n"
	"  -s ADDRESS      an address of the RDMA port\n"
	"  --case NAME     run only this case; may be repeated\n" PLAN_USAGE
	"  --json          print a JSON object for each result\n"
	"  -h, --help      show this help\n"
	"\n"
	"Cases:\n";

/* With no matching, the order of the receives is nothing to "reverse". */
static const struct shape cases[] = {
	{ SINGLE_SHAPE }, { STREAM_SHAPE }, { REVERSE_SHAPE },
	{ MEDIUM_SHAPE }, { LARGE_SHAPE },
};

struct options {
	const char *address;
	unsigned int chosen; /* a bit for each of cases[] */
	struct plan plan;
	enum format format;
};

static struct floor_pair pair;

static _Noreturn void show_help(void)
{
	fputs(usage, stdout);
	for (size_t i = 0; i < FT_ARRAY_SIZE(cases); i++)
		printf("  %-8s %zu bytes, %zu at a time\n", cases[i].name,
		       cases[i].size, cases[i].window);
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
		CASE = 256,
		AS_JSON
	};
	static const struct option long_options[] = {
		{ "case", required_argument, NULL, CASE },
		{ "json", no_argument, NULL, AS_JSON },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	plan_init(&options->plan);
	while ((option = getopt_long(argc, argv, ":s:h" PLAN_OPTIONS,
				     long_options, NULL)) != -1) {
		switch (option) {
		case CASE:
			options->chosen |= parse_case(optarg);
			break;
		case AS_JSON:
			options->format = JSON;
			break;
		case 's':
			options->address = optarg;
			break;
		case 'h':
			show_help();
		default:
			if (!plan_take_option(&options->plan, option, optarg))
				ft_option_error(option, argv);
		}
	}
	if (optind < argc)
		ft_usage_error("unexpected argument '%s'", argv[optind]);
	if (!options->address)
		ft_usage_error("name the port's address with -s");
}

static void transfer_window(struct run *run)
{
	floor_pair_transfer(&pair);
}

static void run_case(const struct options *options, const struct shape *shape,
		     const struct fi_info *label)
{
	const struct plan *plan = &options->plan;

	for (size_t i = 0; i < plan->size_count; i++) {
		struct run run = { .shape = plan_shape(plan, *shape,
						       plan->sizes[i]) };
		struct result result;

		run.shape.tails = options->format == JSON;
		floor_pair_begin(&pair, run.shape.size, run.shape.window);
		result = measure(&run, transfer_window, 1);
		floor_pair_end(&pair);
		report(options->format, label, &run.shape, &result);
	}
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	struct fi_info label = {
		.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_MSG },
		.domain_attr = &(struct fi_domain_attr){ 0 },
		.fabric_attr = &(struct fi_fabric_attr){ .prov_name = "floor" },
	};

	parse_options(&options, argc, argv);
	floor_pair_open(&pair, options.address, options.plan.verify);
	label.domain_attr->name = pair.port.id->verbs->device->name;
	report_heading(options.format, &label);
	for (size_t i = 0; i < FT_ARRAY_SIZE(cases); i++)
		if (!options.chosen || options.chosen & 1U << i)
			run_case(&options, &cases[i], &label);
	return 0;
}
