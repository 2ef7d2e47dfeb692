/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/source.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

static int cannot_read(const struct source *source)
{
	return fail("cannot read %s: %s", source->name, strerror(errno));
}

static const char *spool_folder(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : "/tmp";
}

static int cannot_spool(const struct source *source)
{
	return fail(
		"cannot keep a copy of %s in %s: %s; TMPDIR names another folder",
		source->name, spool_folder(), strerror(errno));
}

static int open_spool(struct source *source)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/rdmastor-XXXXXX", spool_folder());
	source->spool = mkostemp(path, O_CLOEXEC);
	return source->spool < 0 || unlink(path) ? cannot_spool(source) : 0;
}

/* The files of /proc and /sys have no blocks, and sizes that mean nothing. */
static bool has_true_size(const struct source *source)
{
	const struct stat *status = &source->status;
	char byte;

	if (!S_ISREG(status->st_mode))
		return S_ISBLK(status->st_mode);
	return status->st_blocks ||
	       RESTART_CALL(pread(source->fd, &byte, 1,
				  MAX(status->st_size - 1, 0))) ==
		       (status->st_size > 0);
}

static int take_file(struct source *source, int fd, const char *name)
{
	off_t end;

	*source = (struct source){
		.name = name, .fd = fd, .size = SIZE_UNKNOWN, .spool = -1
	};
	if (source->fd < 0 || fstat(source->fd, &source->status))
		return cannot_read(source);
	if (S_ISDIR(source->status.st_mode))
		return fail("%s is a directory", source->name);
	if (!has_true_size(source))
		return open_spool(source);

	source->mark = source->position = lseek(source->fd, 0, SEEK_CUR);
	end = lseek(source->fd, 0, SEEK_END);
	/* If it has grown meanwhile, source_check() will say so. */
	if (S_ISREG(source->status.st_mode))
		end = source->status.st_size;
	if (source->mark < 0 || end < 0)
		return cannot_read(source);
	source->size = (uint64_t)MAX(end - source->mark, 0);
	return 0;
}

int source_open(struct source *source, const char *path)
{
	const bool is_input = !strcmp(path, "-");
	int err = take_file(
		source,
		is_input ? dup(STDIN_FILENO) :
			   RESTART_CALL(open(path, O_RDONLY | O_CLOEXEC)),
		is_input ? "standard input" : path);

	source->is_input = is_input;
	return err;
}

/* It may have been replaced since it was listed, even by a pipe. */
int source_open_at(struct source *source, int folder, const char *name,
		   bool follows, const char *path)
{
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK |
			  (follows ? 0 : O_NOFOLLOW);

	if (take_file(source, RESTART_CALL(openat(folder, name, flags)), path))
		return -1;
	return S_ISREG(source->status.st_mode) ?
		       0 :
		       fail("%s is not a regular file", path);
}

void source_close(struct source *source)
{
	if (source->fd >= 0)
		close(source->fd);
	if (source->spool >= 0)
		close(source->spool);
}

static ssize_t read_pipe(struct source *source, const struct span *span)
{
	ssize_t len = source->has_ended ?
			      0 :
			      file_read(source->fd, span, FILE_POSITION);

	if (len < 0)
		return cannot_read(source);
	source->has_ended = (size_t)len < span_len(span);
	if (file_write(source->spool, span, (size_t)len, source->spooled) <
	    (size_t)len)
		return cannot_spool(source);
	source->spooled += len;
	return len;
}

int source_measure(struct source *source, uint64_t limit)
{
	char bytes[64 * KIB];
	struct span span;

	if (source->spool < 0)
		return 0;
	span_set(&span, bytes, sizeof(bytes));
	while (!source->has_ended && (uint64_t)source->spooled <= limit)
		if (read_pipe(source, &span) < 0)
			return -1;
	if (source->has_ended)
		source->size = (uint64_t)source->spooled;
	return 0;
}

bool source_is_sparse(const struct source *source)
{
	const struct stat *status = &source->status;

	return source->spool < 0 && S_ISREG(status->st_mode) &&
	       status->st_blocks * S_BLKSIZE < status->st_size;
}

uint64_t source_skip_hole(struct source *source, uint64_t *data)
{
	const off_t from = source->position;

	*data = (uint64_t)file_find_data(source->fd, &source->position,
					 source->status.st_size);
	return (uint64_t)(source->position - from);
}

ssize_t source_read(struct source *source, const struct span *span)
{
	ssize_t len;

	if (source->spool >= 0 && source->position == source->spooled) {
		len = read_pipe(source, span);
	} else {
		len = file_read(source->spool < 0 ? source->fd : source->spool,
				span, source->position);
		if (len < 0)
			return cannot_read(source);
	}
	source->position += MAX(len, 0);
	return len;
}

void source_mark(struct source *source)
{
	/* The spool starts again, unless source_measure() has run ahead. */
	if (source->spool >= 0 && source->position == source->spooled &&
	    !ftruncate(source->spool, 0))
		source->position = source->spooled = 0;
	source->mark = source->position;
}

void source_rewind(struct source *source)
{
	source->position = source->mark;
}

int source_check(const struct source *source)
{
	const struct stat *before = &source->status;
	struct stat after;

	if (source->spool >= 0 || !S_ISREG(before->st_mode))
		return 0;
	if (fstat(source->fd, &after))
		return cannot_read(source);
	if (after.st_size != before->st_size ||
	    after.st_mtim.tv_sec != before->st_mtim.tv_sec ||
	    after.st_mtim.tv_nsec != before->st_mtim.tv_nsec)
		return fail("%s changed during the copy", source->name);
	return 0;
}
