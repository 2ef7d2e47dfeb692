/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/base.h"

#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

uint64_t random_number(void)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) < 0)
		number = (uint64_t)(now() * 1e9) * (uint64_t)getpid();
	return number;
}

void span_set(struct span *span, void *bytes, size_t len)
{
	span->count = 1;
	span->pieces[0] = (struct iovec){ bytes, len };
}

void span_slice(struct span *span, const struct iovec *iov, size_t count,
		size_t skip, size_t len)
{
	span->count = 0;
	for (; count && len; count--, iov++) {
		const size_t skipped = MIN(skip, iov->iov_len);
		const size_t taken = MIN(len, iov->iov_len - skipped);

		skip -= skipped;
		len -= taken;
		if (taken)
			span->pieces[span->count++] = (struct iovec){
				(char *)iov->iov_base + skipped, taken
			};
	}
}

size_t span_len(const struct span *span)
{
	size_t len = 0;

	for (size_t i = 0; i < span->count; i++)
		len += span->pieces[i].iov_len;
	return len;
}

void span_gather(const struct span *span, void *bytes)
{
	for (size_t i = 0; i < span->count; i++)
		bytes = mempcpy(bytes, span->pieces[i].iov_base,
				span->pieces[i].iov_len);
}
