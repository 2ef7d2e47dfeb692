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
#include "bench/report.h"
#include "common/program.h"
#include "floor/pair.h"

#define MAX_SIZES 256
/* What a list of sizes may put in one window, and by default in one sample. */
#define SWEEP_WINDOW_BYTES (16 * FT_MIB)
#define SWEEP_SAMPLE_BYTES FT_MIB

static const char usage[] =
	"Usage: rdmastor-floor -s ADDRESS [OPTION...]\n"
	"\n"
	"Prints the median cost of a message in raw verbs: the work that rdmastor's\n"
	"protocol gives the device, and nothing else. One thread drives both ends.\n"
	"\n"
	"  -s ADDRESS   an address of the RDMA port\n"
	"  --case NAME  run only this case; may be repeated\n"
	"  -S SIZE      bytes in a message, with an optional k, m or g;\n"
	"               or a list with commas\n"
	"  -W WINDOW    messages under way at once\n"
	"  -I COUNT     messages in a sample, rounded up to whole windows\n"
	"  -v           verify every byte, which adds to the cost\n"
	"  --json       print a JSON object for each result\n"
	"  -h, --help   show this help\n"
	"\n"
	"Cases:\n";

/* With no matching, the order of the receives is nothing to "reverse". */
static const struct shape cases[] = {
	{ "single", 64, 1, .iterations = 256 },
	{ "stream", 64, 64, .iterations = 1024 },
	{ "reverse", 64, 1024, .iterations = 1024 },
	{ "medium", 64 * FT_KIB, 16, .iterations = 32 },
	{ "large", FT_MIB, 4, .iterations = 4 },
};

struct options {
	const char *address;
	unsigned int chosen; /* a bit for each of cases[] */
	size_t sizes[MAX_SIZES];
	size_t size_count;
	/* Zero leaves these to the case. */
	size_t window;
	size_t iterations;
	bool verify;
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

static void parse_sizes(struct options *options, char *list)
{
	for (options->size_count = 0; list; options->size_count++) {
		if (options->size_count == MAX_SIZES)
			ft_usage_error("-S takes at most %d sizes", MAX_SIZES);
		options->sizes[options->size_count] =
			ft_parse_number("-S", strsep(&list, ","), 0, 1 << 30);
	}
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

	while ((option = getopt_long(argc, argv, ":s:S:W:I:vh", long_options,
				     NULL)) != -1) {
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
		case 'S':
			parse_sizes(options, optarg);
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
	if (!options->address)
		ft_usage_error("name the port's address with -s");
}

static size_t at_most(size_t messages, size_t size, size_t bytes)
{
	if (messages * size <= bytes)
		return messages;
	return size < bytes ? bytes / size : 1;
}

static struct shape shape_of(const struct options *options, struct shape shape,
			     size_t size)
{
	if (size != UNSET)
		shape.size = size;
	if (options->window)
		shape.window = options->window;
	if (options->size_count > 1) {
		shape.window = at_most(shape.window, size, SWEEP_WINDOW_BYTES);
		shape.iterations = at_most(shape.iterations, size,
					   SWEEP_SAMPLE_BYTES);
	}
	if (options->iterations)
		shape.iterations = options->iterations;
	shape.warm_up = UNSET;
	shape.tails = options->format == JSON;
	return shape;
}

static void transfer_window(struct run *run)
{
	floor_pair_transfer(&pair);
}

static void run_case(const struct options *options, const struct shape *shape,
		     const struct fi_info *label)
{
	for (size_t i = 0; i < options->size_count; i++) {
		struct run run = { .shape = shape_of(options, *shape,
						     options->sizes[i]) };
		struct result result;

		floor_pair_begin(&pair, run.shape.size, run.shape.window);
		result = measure(&run, transfer_window, 1);
		floor_pair_end(&pair);
		report(options->format, label, &run.shape, &result);
	}
}

int main(int argc, char **argv)
{
	struct options options = { .sizes = { UNSET }, .size_count = 1 };
	struct fi_info label = {
		.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_MSG },
		.domain_attr = &(struct fi_domain_attr){ 0 },
		.fabric_attr = &(struct fi_fabric_attr){ .prov_name = "floor" },
	};

	parse_options(&options, argc, argv);
	floor_pair_open(&pair, options.address, options.verify);
	label.domain_attr->name = pair.port.id->verbs->device->name;
	report_heading(options.format, &label);
	for (size_t i = 0; i < FT_ARRAY_SIZE(cases); i++)
		if (!options.chosen || options.chosen & 1U << i)
			run_case(&options, &cases[i], &label);
	return 0;
}
