/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

/* For one system call, so that an interrupt is soon answered. */
#define COPY_STEP (64 * MIB)
#define WHOLE_COPY "; the whole copy is in "

void name_draft(char name[DRAFT_NAME_SIZE])
{
	snprintf(name, DRAFT_NAME_SIZE, ".rdmastor-%016" PRIx64 ".part",
		 random_number());
}

void note_moved(const char *target)
{
	note_failure("%s was moved or removed during the copy", target);
}

int refuse_irregular(const char *verb, const char *path, bool is_link)
{
	return fail("cannot %s %s: it is %s", verb, path,
		    is_link ?
			    "a symbolic link, which this copy does not follow" :
			    "not a regular file");
}

void explain_refused_draft(int number)
{
	if (number == EACCES)
		extend_failure(
			"; a draft goes beside it, so its directory must be writable");
}

void point_to_draft(const char *target, bool is_damaged, const char *draft)
{
	if (is_damaged)
		extend_failure("; %s may be partly overwritten", target);
	extend_failure(WHOLE_COPY "%.*s%s", (int)(last_name(target) - target),
		       target, draft);
}

bool names_draft(const char *reason)
{
	return reason && strstr(reason, WHOLE_COPY);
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
	char folder[PATH_MAX];
	int number;

	if (target->folder < 0) {
		memcpy(folder, target->path, sizeof(folder));
		target->folder = RESTART_CALL(open(
			dirname(folder), O_PATH | O_DIRECTORY | O_CLOEXEC));
		target->owns_folder = target->folder >= 0;
	}
	name_draft(target->draft);
	target->fd = target->folder < 0 ?
			     -1 :
			     RESTART_CALL(openat(target->folder, target->draft,
						 O_RDWR | O_CREAT | O_EXCL |
							 O_CLOEXEC,
						 mode));
	if (target->fd >= 0)
		return 0;
	number = errno;
	*target->draft = '\0';
	cannot_write(target);
	explain_refused_draft(number);
	return -1;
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

static int open_beside_old(struct target *target)
{
	target->old_fd = target->fd;
	return open_draft(target, S_IRUSR | S_IWUSR);
}

int target_open(struct target *target, const char *path, mode_t source_mode)
{
	struct stat old;

	*target = (struct target){
		.name = path, .fd = -1, .old_fd = -1, .folder = -1
	};
	if (is_standard_output(path)) {
		target->name = "standard output";
		target->fd = dup(STDOUT_FILENO);
		return target->fd < 0 ? cannot_write(target) : 0;
	}
	target->fd = RESTART_CALL(open(path, O_WRONLY | O_CLOEXEC));
	if (target->fd < 0)
		return open_new(target, source_mode);
	if (fstat(target->fd, &old))
		return cannot_write(target);
	if (!S_ISREG(old.st_mode))
		return 0;
	return realpath(path, target->path) ? open_beside_old(target) :
					      cannot_write(target);
}

int target_open_at(struct target *target, int folder, const char *path,
		   mode_t source_mode, bool breaks_links)
{
	const char *name = last_name(path);
	struct stat old;

	*target = (struct target){
		.name = path, .fd = -1, .old_fd = -1, .folder = folder
	};
	snprintf(target->path, sizeof(target->path), "%s", path);
	if (fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ?
			       open_draft(target, source_mode & ACCESSPERMS) :
			       cannot_write(target);
	if (!S_ISREG(old.st_mode))
		return refuse_irregular("write", path, S_ISLNK(old.st_mode));
	if (breaks_links && old.st_nlink > 1)
		return open_draft(target, source_mode & ACCESSPERMS);
	target->fd = RESTART_CALL(openat(
		folder, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
	return target->fd < 0 ? cannot_write(target) : open_beside_old(target);
}

void target_skip(struct target *target, uint64_t len)
{
	target->has_holes |= len > 0;
	target->written += len;
}

static int write_span(struct target *target, const struct span *span)
{
	size_t len = span_len(span);
	size_t written = file_write(target->fd, span, len,
				    *target->draft ? (off_t)target->written :
						     FILE_POSITION);

	target->written += written;
	return written < len ? cannot_write(target) : 0;
}

static bool is_zero(struct iovec piece)
{
	const char *bytes = piece.iov_base;

	return !*bytes && !memcmp(bytes, bytes + 1, piece.iov_len - 1);
}

int target_write(struct target *target, const struct span *span)
{
	struct span data = { 0 };

	if (!target->is_sparse)
		return write_span(target, span);
	for (size_t i = 0; i < span->count; i++) {
		if (!is_zero(span->pieces[i])) {
			data.pieces[data.count++] = span->pieces[i];
			continue;
		}
		if (write_span(target, &data))
			return -1;
		data.count = 0;
		target_skip(target, span->pieces[i].iov_len);
	}
	return write_span(target, &data);
}

/* A pipe or a terminal has nothing to sync. */
static int sync_file(int fd)
{
	return RESTART_CALL(fsync(fd)) && errno != EINVAL ? -1 : 0;
}

void sync_folder(int folder)
{
	int fd = RESTART_CALL(
		openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

	if (fd >= 0) {
		sync_file(fd);
		close(fd);
	}
}

/* The content is worth having without its attributes, so they fail later. */
static int settle(struct target *target, int fd)
{
	const bool is_last = fd == target->old_fd || target->old_fd < 0;

	if (RESTART_CALL(ftruncate(fd, (off_t)target->written)))
		return -1;
	if (is_last && target->preserved &&
	    file_preserve(fd, NULL, target->preserved))
		target->attribute_error = errno;
	return sync_file(fd);
}

/* Returns an errno. */
static int allocate_blocks(int fd, off_t old_size, off_t size)
{
	int err;

	if (!size || !RESTART_CALL(fallocate(fd, 0, 0, size)))
		return 0;
	if (errno != EOPNOTSUPP)
		return errno;
	if (size <= old_size)
		return 0;
	/* glibc then writes zeros. Within the old size it would read, too. */
	do
		err = posix_fallocate(fd, old_size, size - old_size);
	while (err == EINTR);
	return err;
}

/* A full disk must show before any of the old bytes is lost. */
static int reserve_room(struct target *target)
{
	const off_t size = (off_t)target->written;
	const int fd = target->old_fd;
	struct stat old;

	if (fstat(fd, &old))
		return cannot_write(target);
	errno = allocate_blocks(fd, old.st_size, size);
	if (!errno)
		return 0;
	cannot_write(target);
	if (size > old.st_size && RESTART_CALL(ftruncate(fd, old.st_size)))
		extend_failure("; zeros may have been added to it");
	return -1;
}

static int copy_range(int from, int to, off_t at, off_t end)
{
	if (lseek(to, at, SEEK_SET) < 0)
		return -1;
	while (at < end && !check_signals()) {
		size_t len = MIN((size_t)(end - at), COPY_STEP);
		ssize_t moved = copy_file_range(from, &at, to, NULL, len, 0);

		/* Not every file system has copy_file_range(). */
		if (moved <= 0)
			moved = RESTART_CALL(sendfile(to, from, &at, len));
		if (!moved)
			errno = ENODATA;
		if (moved <= 0)
			return -1;
	}
	return 0;
}

/* Only an empty file can take the holes. */
static int copy_draft(struct target *target)
{
	const off_t end = (off_t)target->written;
	off_t len = end;

	if (target->has_holes && RESTART_CALL(ftruncate(target->old_fd, 0)))
		return -1;
	for (off_t at = 0; at < end; at += len) {
		if (target->has_holes)
			len = file_find_data(target->fd, &at, end);
		if (copy_range(target->fd, target->old_fd, at, at + len))
			return -1;
	}
	return settle(target, target->old_fd);
}

static bool has_moved(const struct target *target)
{
	struct stat old, named;

	return fstat(target->old_fd, &old) || stat(target->path, &named) ||
	       old.st_dev != named.st_dev || old.st_ino != named.st_ino;
}

static int keep_draft(struct target *target, bool is_damaged)
{
	point_to_draft(target->path, is_damaged, target->draft);
	*target->draft = '\0';
	return -1;
}

static int overwrite(struct target *target)
{
	/* Two names in a tree may be one file's. */
	static pthread_mutex_t linked = PTHREAD_MUTEX_INITIALIZER;
	struct stat old;
	const bool is_linked = !fstat(target->old_fd, &old) && old.st_nlink > 1;
	int err;

	/* After a crash, either the old file or the draft is whole. */
	sync_folder(target->folder);
	if (has_moved(target)) {
		note_moved(target->name);
		return keep_draft(target, false);
	}
	if (!target->has_holes && reserve_room(target))
		return -1;
	if (is_linked)
		pthread_mutex_lock(&linked);
	err = copy_draft(target) ? cannot_write(target) : 0;
	if (is_linked)
		pthread_mutex_unlock(&linked);
	return err ? keep_draft(target, true) : 0;
}

static int rename_draft(struct target *target)
{
	if (RESTART_CALL(renameat(target->folder, target->draft, target->folder,
				  last_name(target->path))))
		return cannot_write(target);
	*target->draft = '\0';
	if (target->owns_folder)
		sync_folder(target->folder);
	return 0;
}

int target_finish(struct target *target)
{
	int err;

	if (*target->draft ? settle(target, target->fd) : sync_file(target->fd))
		return cannot_write(target);
	if (!*target->draft)
		return 0;
	if (check_signals())
		return -1;
	defer_signals(true);
	err = target->old_fd < 0 ? rename_draft(target) : overwrite(target);
	resume_signals();
	if (!err && target->attribute_error)
		return fail("cannot set the attributes of %s: %s", target->name,
			    strerror(target->attribute_error));
	return err;
}

void target_close(struct target *target, bool has_failed)
{
	if (has_failed && !*target->path && target->written)
		extend_failure("; %" PRIu64 " bytes were written to %s",
			       target->written, target->name);
	if (target->fd >= 0)
		close(target->fd);
	if (target->old_fd >= 0)
		close(target->old_fd);
	if (*target->draft)
		unlinkat(target->folder, target->draft, 0);
	if (target->owns_folder)
		close(target->folder);
}
