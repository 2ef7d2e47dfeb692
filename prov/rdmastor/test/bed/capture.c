/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading the provider's complaints. */
#include <sys/mman.h>
#include <unistd.h>

#include "bed/bed.h"

static int real_stderr;

void bed_capture_stderr(void)
{
	int file = memfd_create("stderr", 0);

	real_stderr = dup(STDERR_FILENO);
	cr_assert(file >= 0 && real_stderr >= 0);
	dup2(file, STDERR_FILENO);
	close(file);
}

const char *bed_captured_stderr(void)
{
	off_t size = lseek(STDERR_FILENO, 0, SEEK_END);
	char *text = bed_zeros((size_t)size + 1);

	cr_assert_eq(pread(STDERR_FILENO, text, (size_t)size, 0), size);
	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	return text;
}
