/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Calls on local files. They set errno; an interrupt ends them. */
#ifndef UTIL_FILE_H
#define UTIL_FILE_H

#include <sys/stat.h>

#include "common/tool.h"

/* In place of an offset: where the descriptor stands. */
#define FILE_POSITION ((off_t)-1)

/* Short only at the end of the file. */
ssize_t file_read(int fd, const struct span *span, off_t offset);
/* Writes the first @len bytes of @span. Returns fewer only on failure. */
size_t file_write(int fd, const struct span *span, size_t len, off_t offset);
/*
 * Moves *@offset past a hole, but not past @end, and gives the length of the
 * data there. Where the holes cannot be found, all is data.
 */
off_t file_find_data(int fd, off_t *offset, off_t end);

/*
 * Gives @name in @folder, or with no @name that descriptor, the owner, the mode
 * and the times of @like. As in cp(1), an owner that we may not give is no
 * failure, and costs the set-ID bits.
 */
int file_preserve(int folder, const char *name, const struct stat *like);

#endif
