/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The local side of a download. A file is written under another name, and takes
 * the target's place only once it is whole and on the disk. Standard output, a
 * pipe and a device are written directly.
 */
#ifndef UTIL_TARGET_H
#define UTIL_TARGET_H

#include <limits.h>
#include <sys/types.h>

#include "common/buffer.h"

#define DRAFT_NAME_SIZE 32

struct target {
	const char *name;
	int fd;
	/* With symbolic links followed. */
	char path[PATH_MAX];
	/* Empty unless there is a draft to rename or remove. */
	char draft[PATH_MAX + DRAFT_NAME_SIZE];
};

/* A name for an unfinished file, here or on a server. */
void name_draft(char name[DRAFT_NAME_SIZE]);
/* The permissions of a new file that is a copy of one with @mode. */
mode_t mode_of_copy(mode_t mode);
bool is_standard_output(const char *path);

/* Close it even if this fails. */
int target_open(struct target *target, const char *path, mode_t source_mode);
int target_write(struct target *target, const struct span *span);
int target_finish(struct target *target);
/* Removes a draft that was not finished. */
void target_close(struct target *target);

#endif
