/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A folder of a test's own, for its segments. */
#ifndef RS_PATHS_FOLDER_H
#define RS_PATHS_FOLDER_H

#include <stddef.h>

/* Made on first use, and removed when the process exits. */
const char *folder(void);
/* Returns how many files there were. */
size_t folder_empty(void);

#endif
