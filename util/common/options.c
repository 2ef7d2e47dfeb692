/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/options.h"

#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/target.h"
#include "config.h"

#define LONGEST_WAIT 86400

static bool scale(uint64_t *value, const char *unit)
{
	static const char prefixes[] = "kmgt";
	const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));

	if (!*unit || !strcasecmp(unit, "b"))
		return true;
	if (!prefix || (unit[1] && strcasecmp(unit + 1, "b") != 0 &&
			strcasecmp(unit + 1, "ib") != 0))
		return false;
	return !__builtin_mul_overflow(
		*value, UINT64_C(1) << 10 * (prefix - prefixes + 1), value);
}

uint64_t parse_size(const char *name, const char *text, uint64_t least,
		    uint64_t most)
{
	uint64_t value;
	const char *unit = read_number(text, &value);

	if (!unit || !scale(&value, unit) || value < least || value > most)
		errx(EXIT_USAGE,
		     "--%s takes a size such as 64k, from %" PRIu64
		     " to %" PRIu64 " bytes, not '%s'",
		     name, least, most, text);
	return value;
}

static _Noreturn void show_help(const char *help)
{
	exit(fputs(help, stdout) < 0 || fflush(stdout));
}

void take_common_option(struct options *options, int option, const char *help)
{
	switch (option) {
	case OPTION_BLOCK:
		options->pace.block = (size_t)parse_size("block", optarg, 1,
							 BUFFER_MAX_SIZE);
		break;
	case OPTION_DEPTH:
		options->pace.depth = (unsigned int)parse_number(
			"depth", optarg, 1, MAX_DEPTH);
		break;
	case OPTION_TIMEOUT:
		options->timeout = (unsigned int)parse_number("timeout", optarg,
							      1, LONGEST_WAIT);
		break;
	case OPTION_TIME:
		options->is_for_bench = true;
		options->bench.seconds = (unsigned int)parse_number(
			"time", optarg, 1, LONGEST_WAIT);
		break;
	case OPTION_COUNT:
		options->is_for_bench = true;
		options->bench.count = parse_number("count", optarg, 1,
						    UINT32_MAX);
		break;
	case OPTION_RANDOM:
		options->is_for_bench = options->bench.is_random = true;
		break;
	case OPTION_STABLE:
		options->is_for_bench = options->bench.is_stable = true;
		break;
	case OPTION_VERSION:
		printf("%s ", program_invocation_short_name);
		show_help(PACKAGE_VERSION "\n");
	case OPTION_JSON:
		options->json = true;
		break;
	case OPTION_HELP:
		show_help(help);
	case 'h':
		/* A script with "-h HOST" must not get status 0. */
		errx(EXIT_USAGE, "-h goes with no other argument: see --help");
	default:
		errx(EXIT_USAGE, "see --help");
	}
}

FILE *json_stream(const struct options *options, const char *target)
{
	if (!options->json)
		return NULL;
	return target && is_standard_output(target) ? stderr : stdout;
}

void set_up_process(int argc, char **argv, const char *help)
{
	int fd;

	/* A closed stream must fail, and not become one of the provider's. */
	for (fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null",
			     fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
	setlocale(LC_CTYPE, "");
	catch_signals();
	if (argc > 1 && argc <= 3 && !strcmp(argv[argc - 1], "-h"))
		show_help(help);
}
