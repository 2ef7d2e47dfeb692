/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/usage.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <strings.h>

const char *read_number(const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoumax(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

static bool read_within(const char *text, uint64_t least, uint64_t most,
			uint64_t *value)
{
	const char *rest = read_number(text, value);

	return rest && !*rest && *value >= least && *value <= most;
}

uint64_t parse_number(const char *name, const char *text, uint64_t least,
		      uint64_t most)
{
	uint64_t value;

	if (!read_within(text, least, most, &value))
		errx(EXIT_USAGE,
		     "--%s takes a number from %" PRIu64 " to %" PRIu64
		     ", not '%s'",
		     name, least, most, text);
	return value;
}

int parse_positive(const char *what, const char *text)
{
	uint64_t value;

	if (!read_within(text, 1, INT_MAX, &value))
		errx(EXIT_USAGE, "%s is a number from 1 to %d, not '%s'", what,
		     INT_MAX, text);
	return (int)value;
}
