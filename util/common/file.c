/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/file.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#define NAP_MSEC 100

/* Whoever opened the descriptor may have made it non-blocking. */
static bool may_retry(int fd, short event)
{
	if (errno == EAGAIN)
		poll(&(struct pollfd){ fd, event, 0 }, 1, NAP_MSEC);
	return errno == EAGAIN || errno == EINTR;
}

/* Counts in *@total, also when it fails. */
static int move(int fd, const struct span *span, size_t len, off_t offset,
		short event, size_t *total)
{
	struct span rest;

	span_slice(&rest, span->pieces, span->count, 0, len);
	for (*total = 0; rest.count;) {
		off_t at = offset == FILE_POSITION ? offset :
						     offset + (off_t)*total;
		ssize_t moved;

		if (check_signals())
			return -1;
		moved = (event == POLLIN ? preadv2 : pwritev2)(
			fd, rest.pieces, (int)rest.count, at, 0);
		if (moved < 0 && may_retry(fd, event))
			continue;
		if (moved <= 0)
			return (int)moved;
		span_slice(&rest, rest.pieces, rest.count, (size_t)moved,
			   SIZE_MAX);
		*total += (size_t)moved;
	}
	return 0;
}

ssize_t file_read(int fd, const struct span *span, off_t offset)
{
	size_t total;

	return move(fd, span, SIZE_MAX, offset, POLLIN, &total) ?
		       -1 :
		       (ssize_t)total;
}

size_t file_write(int fd, const struct span *span, size_t len, off_t offset)
{
	size_t total;

	if (!move(fd, span, len, offset, POLLOUT, &total) && total < len)
		errno = ENOSPC;
	return total;
}

off_t file_find_data(int fd, off_t *offset, off_t end)
{
	const off_t data = lseek(fd, *offset, SEEK_DATA);
	off_t hole = -1;

	if (data >= 0) {
		*offset = MIN(data, end);
		hole = lseek(fd, data, SEEK_HOLE);
	} else if (errno == ENXIO) {
		*offset = end;
	}
	return (hole > data ? MIN(hole, end) : end) - *offset;
}

static int give_away(int folder, const char *name, uid_t uid, gid_t gid)
{
	return fchownat(folder, name ? name : "", uid, gid,
			AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

int file_preserve(int folder, const char *name, const struct stat *like)
{
	const struct timespec times[] = { like->st_atim, like->st_mtim };
	mode_t mode = like->st_mode & ALLPERMS;

	if (like->st_uid == (uid_t)-1 || like->st_gid == (gid_t)-1)
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	if (give_away(folder, name, like->st_uid, like->st_gid)) {
		if (errno != EPERM && errno != EINVAL)
			return -1;
		give_away(folder, name, (uid_t)-1, like->st_gid);
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	}
	/* Only a symbolic link is given by name, and it has no mode. */
	if (name)
		return utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW);
	return fchmod(folder, mode) ? -1 : futimens(folder, times);
}
