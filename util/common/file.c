/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/file.h"

#include <poll.h>
#include <string.h>

#define NAP_MSEC 100

static void copy_start(struct span *to, const struct span *from, size_t len)
{
	for (to->count = 0; len && to->count < from->count; to->count++) {
		struct iovec *piece = &to->pieces[to->count];

		*piece = from->pieces[to->count];
		piece->iov_len = MIN(piece->iov_len, len);
		len -= piece->iov_len;
	}
}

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

	copy_start(&rest, span, len);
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
		span_advance(&rest, (size_t)moved);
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
