/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The simulated fabric replaces memory.c. */
#ifndef RS_BASE_MEMORY_H
#define RS_BASE_MEMORY_H

#include <stddef.h>

/*
 * The bytes that this process can still take before an allocation fails or the
 * OOM killer comes. It reads several files.
 */
size_t rs_memory_available(void);

#endif
