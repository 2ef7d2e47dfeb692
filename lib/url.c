/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/url.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ESCAPE_HINT "a ? in a name is written %%3F"

int url_take_server(const char **text, struct address *address)
{
	const bool has_brackets = **text == '[';
	const char *at = *text + has_brackets;
	size_t len = strcspn(at, has_brackets ? "]/?" : ":,/?");
	unsigned long port = 1;
	char *zone;

	if (!len || len >= sizeof(address->host) ||
	    (has_brackets && at[len] != ']'))
		return bad_url(
			"it needs a host, and an IPv6 address goes in brackets");
	snprintf(address->host, sizeof(address->host), "%.*s", (int)len, at);
	at += len + has_brackets;
	/* The % before an IPv6 zone may be escaped. */
	zone = strstr(address->host, "%25");
	if (zone && zone[3])
		memmove(zone + 1, zone + 3, strlen(zone + 3) + 1);

	/* "host:/path" is how mount(8) spells it. */
	if (*at == ':' && isdigit((uint8_t) * ++at)) {
		port = strtoul(at, NULL, 10);
		at += strspn(at, "0123456789");
		snprintf(address->port, sizeof(address->port), "%hu",
			 (uint16_t)port);
	}
	if (!port || port > UINT16_MAX || !strchr(",/?", *at))
		return bad_url(
			"the port is a number from 1 to 65535, and an IPv6 address goes in brackets");
	*text = at;
	return 0;
}

int url_take_text(const char **text, const char *ends, const char *what,
		  char *decoded, size_t room)
{
	const char *at = *text;
	size_t used = 0;

	for (; !strchr(ends, *at); at++) {
		char byte = *at;

		if (byte == '%' && isxdigit((uint8_t)at[1]) &&
		    isxdigit((uint8_t)at[2])) {
			byte = (char)strtoul((char[]){ at[1], at[2], '\0' },
					     NULL, 16);
			at += 2;
		}
		if (!byte)
			return bad_url("%s cannot have %%00 in it", what);
		if (used == room - 1)
			return bad_url("%s is longer than %zu bytes", what,
				       used);
		decoded[used++] = byte;
	}
	decoded[used] = '\0';
	*text = at;
	return 0;
}

int url_take_arguments(const char *text,
		       int (*take)(void *context, struct argument argument),
		       void *context)
{
	int err = 0;

	/* Dropping it, as libnfs does, could name another file. */
	if (*text && !text[1])
		return bad_url("no argument follows the ?; " ESCAPE_HINT);
	while (!err && *text && *++text) {
		const struct argument argument = { text, strcspn(text, "&") };

		err = take(context, argument);
		text += argument.len;
	}
	return err;
}

static size_t name_len(struct argument argument)
{
	return strcspn(argument.text, "=&");
}

bool argument_is(struct argument argument, const char *text)
{
	return argument.len == strlen(text) &&
	       !strncmp(argument.text, text, argument.len);
}

bool argument_is_named(struct argument argument, const char *name)
{
	argument.len = name_len(argument);
	return argument_is(argument, name);
}

const char *argument_value(struct argument argument)
{
	const char *end = argument.text + name_len(argument);

	return end + (*end == '=');
}

int argument_number(struct argument argument, uint32_t least, uint32_t most,
		    uint32_t *number)
{
	const char *digits = argument_value(argument);
	char *end;
	uintmax_t value = strtoumax(digits, &end, 10);

	*number = (uint32_t)value;
	if (isdigit((uint8_t)*digits) && end == argument.text + argument.len &&
	    value >= least && value <= most)
		return 0;
	return bad_url("%.*s takes a number from %" PRIu32 " to %" PRIu32,
		       (int)name_len(argument), argument.text, least, most);
}

int argument_common(struct argument argument, double *timeout, uint32_t *depth)
{
	uint32_t tenths;
	int err;

	if (argument_is_named(argument, "depth"))
		return argument_number(argument, 1, MAX_DEPTH, depth);
	if (!argument_is_named(argument, "timeo"))
		return bad_url(
			"the argument '%.*s' is not supported; " ESCAPE_HINT,
			(int)MIN(argument.len, 100), argument.text);
	err = argument_number(argument, 10, 864000, &tenths);
	*timeout = tenths / 10.0;
	return err;
}
