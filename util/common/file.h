/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Whole reads and writes of a span. They set errno; an interrupt ends them. */
#ifndef UTIL_FILE_H
#define UTIL_FILE_H

#include "common/buffer.h"

/* In place of an offset: where the descriptor stands. */
#define FILE_POSITION ((off_t)-1)

/* Short only at the end of the file. */
ssize_t file_read(int fd, const struct span *span, off_t offset);
/* Writes the first @len bytes of @span. Returns fewer only on failure. */
size_t file_write(int fd, const struct span *span, size_t len, off_t offset);

#endif
