/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the two kinds of URL share: SCHEME://HOST[:PORT]/PATH[?NAME=VALUE&...].
 * As in libnfs, %HH is a byte, and any other % stands for itself.
 *
 * A mistake gives -EINVAL, with the reason in last_error.
 */
#ifndef LIB_URL_H
#define LIB_URL_H

#include "lib/error.h"

#define bad_url(...) set_last_error(EINVAL, __VA_ARGS__)

/* NAME=VALUE or NAME, which is not terminated. */
struct argument {
	const char *text;
	size_t len;
};

/* These move *@text past what they take. The port is left if there is none. */
int url_take_server(const char **text, struct address *address);
/* Up to any of @ends. */
int url_take_text(const char **text, const char *ends, const char *what,
		  char *decoded, size_t room);
/* @text is empty, or starts with the question mark. */
int url_take_arguments(const char *text,
		       int (*take)(void *context, struct argument argument),
		       void *context);

/* Whether it is all of @text, and whether @name is its name. */
bool argument_is(struct argument argument, const char *text);
bool argument_is_named(struct argument argument, const char *name);
const char *argument_value(struct argument argument);
int argument_number(struct argument argument, uint32_t least, uint32_t most,
		    uint32_t *number);
/* Takes timeo and depth, and refuses any other. */
int argument_common(struct argument argument, double *timeout, uint32_t *depth);

#endif
