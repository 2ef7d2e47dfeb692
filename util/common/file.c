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

static ssize_t move(int fd, const struct span *span, size_t len, off_t offset,
		    short event)
{
	struct span rest;
	ssize_t total = 0;

	copy_start(&rest, span, len);
	while (rest.count) {
		off_t at = offset == FILE_POSITION ? offset : offset + total;
		ssize_t moved;

		if (check_signals())
			return -1;
		moved = (event == POLLIN ? preadv2 : pwritev2)(
			fd, rest.pieces, (int)rest.count, at, 0);
		if (moved < 0 && may_retry(fd, event))
			continue;
		if (moved <= 0)
			return moved ? -1 : total;
		span_advance(&rest, (size_t)moved);
		total += moved;
	}
	return total;
}

ssize_t file_read(int fd, const struct span *span, off_t offset)
{
	return move(fd, span, SIZE_MAX, offset, POLLIN);
}

int file_write(int fd, const struct span *span, size_t len, off_t offset)
{
	ssize_t written = move(fd, span, len, offset, POLLOUT);

	if (written >= 0 && (size_t)written < len)
		errno = ENOSPC;
	return written == (ssize_t)len ? 0 : -1;
}
