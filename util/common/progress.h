/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A line that follows a copy, if standard error is a terminal. Any thread may
 * add to it.
 */
#ifndef UTIL_PROGRESS_H
#define UTIL_PROGRESS_H

#include <stdint.h>

void progress_begin(void);
/* So many more are known to be coming. */
void progress_expect(uint64_t bytes, uint64_t files);
void progress_add(uint64_t bytes);
void progress_add_file(void);
/* Makes room for a message. Standard error has to be locked. */
void progress_wipe(void);
/* Wipes the line. Returns the seconds since the beginning. */
double progress_end(void);

#endif
