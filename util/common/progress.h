/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A line that follows a copy, if standard error is a terminal. */
#ifndef UTIL_PROGRESS_H
#define UTIL_PROGRESS_H

#include <stdint.h>

/* @total is UINT64_MAX if it is not known. */
void progress_begin(uint64_t total);
void progress_show(uint64_t done);
/* Wipes the line. Returns the seconds since the beginning. */
double progress_end(void);

#endif
