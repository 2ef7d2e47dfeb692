/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/payload.h"
#include "common/program.h"

/* Changes whenever an older server or client could not keep in step. */
#define PROTOCOL "1"
#define DEFAULT_PORT 47592
#define DEFAULT_TIMEOUT 60
#define LARGEST_OF_ALL (16 * FT_MIB)
/* What a list of sizes may put in one window, and by default in one sample. */
#define SWEEP_WINDOW_BYTES (16 * FT_MIB)
#define SWEEP_SAMPLE_BYTES FT_MIB

static const char usage[] =
	"Usage: rdmastor-bench [OPTION...]               be the server\n"
	"       rdmastor-bench [OPTION...] HOST          be its client\n"
	"       rdmastor-bench --one-thread [OPTION...]  be both\n"
	"\n"
	"Prints the median cost of a message, sender and receiver together.\n"
	"\n"
	"  --one-thread    drive both endpoints from one thread\n"
	"  -p PROVIDER     the provider (default: libfabric's first choice)\n"
	"  -d DOMAIN       the domain\n"
	"  -e TYPE         the type of endpoint: rdm (default) or msg\n"
	"  -s ADDRESS      the source address\n"
	"  -B PORT         the TCP port at which the server waits (47592)\n"
	"  -P PORT         the same, for the client\n"
	"  --case NAME     run only this case, or all; may be repeated\n"
	"  -S SIZE         bytes in a message, with an optional k, m or g;\n"
	"                  or a list with commas; or all\n"
	"  -W WINDOW       messages under way at once\n"
	"  -I COUNT        messages in a sample, rounded up to whole windows\n"
	"  -w COUNT        messages to warm up with (two samples)\n"
	"  --peers COUNT   peers of fanin (8), memory (32) and idle (1024)\n"
	"  --posted COUNT  receives of depth that never match (10000)\n"
	"  -v              verify every byte, which adds to the cost\n"
	"  --wide          add percentiles to the table\n"
	"  --json          print a JSON object for each result\n"
	"  --timeout TIME  seconds to wait in vain (60)\n"
	"  -h, --help      show this help\n"
	"\n"
	"-S and -W change the named cases. With no --case, they describe one of\n"
	"your own; with neither, the first five cases run. Give the server and\n"
	"the client the same cases and counts.\n"
	"\n"
	"Cases:\n";

/* Where verbs;ofi_rxm stops sending inline, and stops sending in segments. */
static const size_t rxm_thresholds[] = { 192, 128 * FT_KIB, 256 * FT_KIB };

static _Noreturn void show_help(void)
{
	fputs(usage, stdout);
	for (size_t i = 0; i < CASE_COUNT; i++) {
		const struct shape *shape = &bench_cases[i].shape;

		printf("  %-8s %zu bytes, %zu at a time%s\n", shape->name,
		       shape->size, shape->window, bench_cases[i].summary);
	}
	exit(0);
}

/* Returns a bit for each of bench_cases[]. */
static unsigned int parse_case(const char *name)
{
	if (!strcmp(name, "all"))
		return (1U << CASE_COUNT) - 1;
	for (size_t i = 0; i < CASE_COUNT; i++)
		if (!strcmp(name, bench_cases[i].shape.name))
			return 1U << i;
	ft_usage_error("there is no case '%s'", name);
}

static void choose_cases(struct options *options, unsigned int chosen)
{
	if (!chosen && (options->sizes[0] != UNSET || options->window != UNSET))
		options->cases[options->case_count++] = &custom_case;
	else if (!chosen)
		chosen = (1U << DEFAULT_CASE_COUNT) - 1;
	for (size_t i = 0; i < CASE_COUNT; i++)
		if (chosen & 1U << i)
			options->cases[options->case_count++] = &bench_cases[i];
}

static void add_size(struct options *options, size_t size)
{
	if (options->size_count == MAX_SIZES)
		ft_usage_error("-S takes at most %d sizes", MAX_SIZES);
	options->sizes[options->size_count++] = size;
}

/* Lowers @next to whichever side of a threshold comes first after @size. */
static size_t stop_at(const size_t *thresholds, size_t count, size_t size,
		      size_t next)
{
	for (size_t i = 0; i < count; i++) {
		size_t stop = thresholds[i] + (thresholds[i] == size);

		if (stop > size && stop < next)
			next = stop;
	}
	return next;
}

static void add_all_sizes(struct options *options)
{
	for (size_t size = 0, power = 1; size <= LARGEST_OF_ALL;) {
		size_t next;

		add_size(options, size);
		if (power == size)
			power *= 2;
		next = stop_at(ft_thresholds, ft_threshold_count, size, power);
		size = stop_at(rxm_thresholds, FT_ARRAY_SIZE(rxm_thresholds),
			       size, next);
	}
}

static void parse_sizes(struct options *options, const char *text)
{
	char *copy = memcpy(ft_alloc(strlen(text) + 1, 1), text, strlen(text));

	options->size_count = 0;
	if (!strcmp(text, "all"))
		add_all_sizes(options);
	else
		for (char *rest = copy; rest;)
			add_size(options,
				 ft_parse_number("-S", strsep(&rest, ","), 0,
						 1 << 30));
	free(copy);
}

static bool parse_type(const char *text)
{
	if (strcmp(text, "msg") != 0 && strcmp(text, "rdm") != 0)
		ft_usage_error("-e takes rdm or msg, not '%s'", text);
	return !strcmp(text, "msg");
}

/* Each role ignores the other's port, so both can have one command line. */
static void choose_role(struct options *options, char **arguments,
			const size_t ports[2])
{
	if (*arguments && !options->one_thread)
		options->host = *arguments++;
	if (*arguments)
		ft_usage_error("unexpected argument '%s'", *arguments);
	snprintf(options->port, sizeof(options->port), "%hu",
		 (unsigned short)ports[options->host ? CLIENT : SERVER]);
}

void options_parse(struct options *options, int argc, char **argv)
{
	enum {
		ONE_THREAD = 256,
		CASE,
		PEERS,
		POSTED,
		WIDE,
		AS_JSON,
		TIMEOUT
	};
	static const struct option long_options[] = {
		{ "one-thread", no_argument, NULL, ONE_THREAD },
		{ "case", required_argument, NULL, CASE },
		{ "peers", required_argument, NULL, PEERS },
		{ "posted", required_argument, NULL, POSTED },
		{ "wide", no_argument, NULL, WIDE },
		{ "json", no_argument, NULL, AS_JSON },
		{ "timeout", required_argument, NULL, TIMEOUT },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	size_t ports[] = { DEFAULT_PORT, DEFAULT_PORT };
	unsigned int chosen = 0;
	int option;

	*options = (struct options){
		.wishes.endpoint.threading = FI_THREAD_DOMAIN,
		.timeout = DEFAULT_TIMEOUT,
		.sizes = { UNSET },
		.size_count = 1,
		.window = UNSET,
		.iterations = UNSET,
		.warm_up = UNSET,
		.peers = UNSET,
		.posted = UNSET,
	};
	while ((option = getopt_long(argc, argv, ":p:d:e:s:B:P:S:W:I:w:vh",
				     long_options, NULL)) != -1) {
		switch (option) {
		case ONE_THREAD:
			options->one_thread = true;
			break;
		case CASE:
			chosen |= parse_case(optarg);
			break;
		case PEERS:
			options->peers = ft_parse_number("--peers", optarg, 1,
							 1 << 13);
			break;
		case POSTED:
			options->posted = ft_parse_number("--posted", optarg, 1,
							  1 << 24);
			break;
		case WIDE:
			options->format = WIDE_TABLE;
			break;
		case AS_JSON:
			options->format = JSON;
			break;
		case TIMEOUT:
			options->timeout = (unsigned int)ft_parse_number(
				"--timeout", optarg, 1, 86400);
			break;
		case 'p':
			options->wishes.endpoint.provider = optarg;
			break;
		case 'd':
			options->wishes.endpoint.domain = optarg;
			break;
		case 'e':
			options->wishes.connected = parse_type(optarg);
			break;
		case 's':
			options->wishes.endpoint.source = optarg;
			break;
		case 'B':
			ports[SERVER] = ft_parse_number("-B", optarg, 1, 65535);
			break;
		case 'P':
			ports[CLIENT] = ft_parse_number("-P", optarg, 1, 65535);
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
		case 'w':
			options->warm_up = ft_parse_number("-w", optarg, 0,
							   1 << 30);
			break;
		case 'v':
			options->wishes.verify = true;
			break;
		case 'h':
			show_help();
		default:
			ft_option_error(option, argv);
		}
	}
	choose_role(options, argv + optind, ports);
	choose_cases(options, chosen);
}

static void override(size_t *value, size_t given)
{
	if (given != UNSET)
		*value = given;
}

static void limit(size_t *messages, size_t size, size_t bytes)
{
	if (size && *messages > bytes / size)
		*messages = size < bytes ? bytes / size : 1;
}

struct shape options_shape(const struct options *options,
			   const struct bench_case *bench_case, size_t size)
{
	struct shape shape = bench_case->shape;

	override(&shape.size, size);
	override(&shape.window, options->window);
	if (options->size_count > 1) {
		limit(&shape.window, shape.size, SWEEP_WINDOW_BYTES);
		limit(&shape.iterations, shape.size, SWEEP_SAMPLE_BYTES);
	}
	override(&shape.iterations, options->iterations);
	if (shape.peers)
		override(&shape.peers, options->peers);
	if (shape.posted)
		override(&shape.posted, options->posted);
	/* These handle one region or one message at a time. */
	if (bench_case->function == case_register ||
	    bench_case->function == case_connect)
		shape.window = 1;
	shape.warm_up = options->warm_up;
	shape.verify = options->wishes.verify;
	/* A server does not know what its client prints. */
	shape.tails = options->format != TABLE || !options->one_thread;
	return shape;
}

static void describe_number(FILE *text, const char *option, size_t value)
{
	if (value != UNSET)
		fprintf(text, " %s %zu", option, value);
}

char *options_describe(const struct options *options)
{
	uint64_t digest = 0;
	char *description;
	size_t length;
	FILE *text = open_memstream(&description, &length);

	if (!text)
		ft_fail("out of memory");
	fprintf(text, "version " PROTOCOL "%s: -e %s%s",
		__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ", big-endian" : "",
		options->wishes.connected ? "msg" : "rdm",
		options->wishes.verify ? " -v" : "");
	describe_number(text, "-W", options->window);
	describe_number(text, "-I", options->iterations);
	describe_number(text, "-w", options->warm_up);
	describe_number(text, "--peers", options->peers);
	describe_number(text, "--posted", options->posted);
	describe_number(text, "-S", options->sizes[0]);
	/* A long list would not fit, and nobody would read it. */
	for (size_t i = 1; i < options->size_count; i++)
		digest = ft_scramble(digest + options->sizes[i]);
	if (options->size_count > 1)
		fprintf(text, " and %zu more (digest %08x)",
			options->size_count - 1, (unsigned int)digest);
	for (size_t i = 0; i < options->case_count; i++)
		fprintf(text, " --case %s", options->cases[i]->shape.name);
	if (fclose(text))
		ft_fail("out of memory");
	return description;
}
