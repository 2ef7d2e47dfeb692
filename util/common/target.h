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
#include <sys/stat.h>

#include "common/tool.h"

#define DRAFT_NAME_SIZE 32

struct target {
	const char *name;
	/* What is written to, and the file that is to be overwritten or -1. */
	int fd, old_fd;
	uint64_t written;
	/* With symbolic links followed. Empty if it is written directly. */
	char path[PATH_MAX];
	/* That of the path. The target closes it only if it has opened it. */
	int folder;
	bool owns_folder;
	/* Empty unless there is a draft to rename or remove. */
	char draft[DRAFT_NAME_SIZE];

	/* The caller may set these two. A draft gets holes for pages of zeros.
	 */
	bool is_sparse;
	const struct stat *preserved;

	bool has_holes;
	int attribute_error;
};

/* A name for an unfinished file, here or on a server. */
void name_draft(char name[DRAFT_NAME_SIZE]);
/* The failure when @target no longer names the file to be overwritten. */
void note_moved(const char *target);
int refuse_irregular(const char *verb, const char *path, bool is_link);
/* Extends the failure, if the errno means that the folder is to blame. */
void explain_refused_draft(int number);
/* Adds to the failure that the draft beside @target is kept. */
void point_to_draft(const char *target, bool is_damaged, const char *draft);
/* Whether @reason, which may be NULL, points to a draft. */
bool names_draft(const char *reason);
bool is_standard_output(const char *path);

/* Close it even if this fails. */
int target_open(struct target *target, const char *path, mode_t source_mode);
/*
 * The same for the last name of @path in @folder, which must be new or a
 * regular file. No symbolic link is followed. The caller syncs the folder. With
 * @breaks_links, an old file that has other names is left to them.
 */
int target_open_at(struct target *target, int folder, const char *path,
		   mode_t source_mode, bool breaks_links);
/* Leaves a hole. Only for one that is sparse. */
void target_skip(struct target *target, uint64_t len);
int target_write(struct target *target, const struct span *span);
int target_finish(struct target *target);
/* Removes the draft. If the copy @has_failed, it says what has got out. */
void target_close(struct target *target, bool has_failed);

/* The copy is whole either way, so a failure here is not the copy's. */
void sync_folder(int folder);

#endif
