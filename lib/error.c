/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/error.h"

#include <stdarg.h>
#include <stdio.h>

_Thread_local struct error last_error;

void error_format(struct error *error, int number, const char *format, ...)
{
	/* An argument may be the error's own text. */
	struct error next = { .number = number };
	va_list args;

	va_start(args, format);
	vsnprintf(next.text, sizeof(next.text), format, args);
	va_end(args);
	*error = next;
}

EXPORTED const char *rdmastor_error(void)
{
	return last_error.text;
}
