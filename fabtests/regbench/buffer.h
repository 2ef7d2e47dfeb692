/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Private memory that costs the same to pin wherever it lands: it is resident,
 * has no huge pages, and is a mapping of its own to the kernel.
 */
#ifndef FT_REGBENCH_BUFFER_H
#define FT_REGBENCH_BUFFER_H

#include <stddef.h>

size_t buffer_page_size(void);

/* @size is in whole pages. */
char *buffer_map(size_t size);
void buffer_unmap(char *buffer, size_t size);

#endif
