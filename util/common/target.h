/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The local side of a download. A file is first written under another name, as
 * a draft. Once that is whole and on the disk, it is renamed if the target is
 * new. Otherwise it is copied into the target, since the owner, the ACL, the
 * extended attributes and the hard links all belong to that inode.
 *
 * Standard output, a pipe and a device are written directly.
 */
#ifndef UTIL_TARGET_H
#define UTIL_TARGET_H

#include <limits.h>
#include <sys/types.h>

#include "common/buffer.h"

#define DRAFT_NAME_SIZE 32

struct target {
	const char *name;
	/* What is written to, and the file that is to be overwritten or -1. */
	int fd, old_fd;
	uint64_t written;
	/* With symbolic links followed. Empty if it is written directly. */
	char path[PATH_MAX];
	/* Empty unless there is a draft to rename or remove. */
	char draft[PATH_MAX + DRAFT_NAME_SIZE];
};

/* A name for an unfinished file, here or on a server. */
void name_draft(char name[DRAFT_NAME_SIZE]);
/* The permissions of a new file that is a copy of one with @mode. */
mode_t mode_of_copy(mode_t mode);
/* The failure when @target no longer names the file to be overwritten. */
void note_moved(const char *target);
/* Adds a kept draft to the failure, and the @damaged target unless NULL. */
void point_to_draft(const char *damaged, const char *draft);
bool is_standard_output(const char *path);

/* Close it even if this fails. */
int target_open(struct target *target, const char *path, mode_t source_mode);
int target_write(struct target *target, const struct span *span);
int target_finish(struct target *target);
/* Removes the draft. If the copy @has_failed, it says what has got out. */
void target_close(struct target *target, bool has_failed);

#endif
