/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

void name_draft(char name[DRAFT_NAME_SIZE])
{
	snprintf(name, DRAFT_NAME_SIZE, ".rdmastor-%016" PRIx64 ".part",
		 random_number());
}

mode_t mode_of_copy(mode_t mode)
{
	mode_t mask = umask(0);

	umask(mask);
	return mode & ACCESSPERMS & ~mask;
}

bool is_standard_output(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

static int cannot_write(const struct target *target)
{
	return fail("cannot write %s: %s", target->name, strerror(errno));
}

static int open_draft(struct target *target, mode_t mode)
{
	char folder[PATH_MAX], name[DRAFT_NAME_SIZE];

	memcpy(folder, target->path, sizeof(folder));
	name_draft(name);
	snprintf(target->draft, sizeof(target->draft), "%s/%s", dirname(folder),
		 name);
	target->fd = open(target->draft,
			  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (target->fd >= 0)
		return 0;
	*target->draft = '\0';
	return cannot_write(target);
}

static int open_new(struct target *target, mode_t mode)
{
	size_t len = strlen(target->name);
	struct stat link;

	if (errno != ENOENT || !len || target->name[len - 1] == '/')
		return cannot_write(target);
	if (!lstat(target->name, &link))
		return fail("%s is a symbolic link to nothing", target->name);
	snprintf(target->path, sizeof(target->path), "%s", target->name);
	return open_draft(target, mode & ACCESSPERMS);
}

static int open_replacement(struct target *target, const struct stat *old)
{
	mode_t mode = old->st_mode & ACCESSPERMS;

	if (eaccess(target->name, W_OK) ||
	    !realpath(target->name, target->path))
		return cannot_write(target);
	if (open_draft(target, S_IRUSR | S_IWUSR))
		return -1;
	/* The old group's rights are not for another group. */
	if (fchown(target->fd, old->st_uid, old->st_gid) &&
	    fchown(target->fd, (uid_t)-1, old->st_gid))
		mode &= ~(mode_t)S_IRWXG;
	/* Some file systems have no modes. */
	fchmod(target->fd, mode);
	return 0;
}

int target_open(struct target *target, const char *path, mode_t source_mode)
{
	struct stat old;

	*target = (struct target){ .name = path, .fd = -1 };
	if (is_standard_output(path)) {
		target->name = "standard output";
		target->fd = dup(STDOUT_FILENO);
	} else if (stat(path, &old)) {
		return open_new(target, source_mode);
	} else if (S_ISREG(old.st_mode)) {
		return open_replacement(target, &old);
	} else {
		target->fd = open(path, O_WRONLY | O_CLOEXEC);
	}
	return target->fd < 0 ? cannot_write(target) : 0;
}

int target_write(struct target *target, const struct span *span)
{
	return file_write(target->fd, span, span_len(span), FILE_POSITION) ?
		       cannot_write(target) :
		       0;
}

/* The copy is whole either way, so a failure here is not the copy's. */
static void sync_folder(char *path)
{
	int fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0) {
		fsync(fd);
		close(fd);
	}
}

int target_finish(struct target *target)
{
	/* A pipe or a terminal has nothing to sync. */
	if (fsync(target->fd) && errno != EINVAL)
		return cannot_write(target);
	if (!*target->draft)
		return 0;
	if (check_signals() || rename(target->draft, target->path))
		return cannot_write(target);
	*target->draft = '\0';
	sync_folder(target->path);
	return 0;
}

void target_close(struct target *target)
{
	if (target->fd >= 0)
		close(target->fd);
	if (*target->draft)
		unlink(target->draft);
}
