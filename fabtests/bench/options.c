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
	"  --case NAME     run only this case, or all; may be repeated\n" PLAN_USAGE
	"  --peers COUNT   peers of fanin (8), memory (32) and idle (1024)\n"
	"  --posted COUNT  receives of depth that never match (10000)\n"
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
	const struct plan *plan = &options->plan;

	if (!chosen && (plan->sizes[0] != UNSET || plan->window != UNSET))
		options->cases[options->case_count++] = &custom_case;
	else if (!chosen)
		chosen = (1U << DEFAULT_CASE_COUNT) - 1;
	for (size_t i = 0; i < CASE_COUNT; i++)
		if (chosen & 1U << i)
			options->cases[options->case_count++] = &bench_cases[i];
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
		.peers = UNSET,
		.posted = UNSET,
	};
	plan_init(&options->plan);
	while ((option = getopt_long(argc, argv, ":p:d:e:s:B:P:h" PLAN_OPTIONS,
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
		case 'h':
			show_help();
		default:
			if (!plan_take_option(&options->plan, option, optarg))
				ft_option_error(option, argv);
		}
	}
	options->wishes.verify = options->plan.verify;
	choose_role(options, argv + optind, ports);
	choose_cases(options, chosen);
}

struct shape options_shape(const struct options *options,
			   const struct bench_case *bench_case, size_t size)
{
	struct shape shape = plan_shape(&options->plan, bench_case->shape,
					size);

	if (shape.peers && options->peers != UNSET)
		shape.peers = options->peers;
	if (shape.posted && options->posted != UNSET)
		shape.posted = options->posted;
	/* These handle one region or one message at a time. */
	if (bench_case->function == case_register ||
	    bench_case->function == case_connect)
		shape.window = 1;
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
	const struct plan *plan = &options->plan;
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
	describe_number(text, "-W", plan->window);
	describe_number(text, "-I", plan->iterations);
	describe_number(text, "-w", plan->warm_up);
	describe_number(text, "--peers", options->peers);
	describe_number(text, "--posted", options->posted);
	describe_number(text, "-S", plan->sizes[0]);
	/* A long list would not fit, and nobody would read it. */
	for (size_t i = 1; i < plan->size_count; i++)
		digest = ft_scramble(digest + plan->sizes[i]);
	if (plan->size_count > 1)
		fprintf(text, " and %zu more (digest %08x)",
			plan->size_count - 1, (unsigned int)digest);
	for (size_t i = 0; i < options->case_count; i++)
		fprintf(text, " --case %s", options->cases[i]->shape.name);
	if (fclose(text))
		ft_fail("out of memory");
	return description;
}
