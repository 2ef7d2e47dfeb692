/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/library.h"

#include <stdlib.h>

struct rdmastor *handle;

void open_handle(const char *url, int flags)
{
	cr_assert_eq(rdmastor_open(url, flags, 0600, &handle), 0, "%s",
		     rdmastor_error());
}

void close_handle(void)
{
	rdmastor_close(handle);
	tidily(0);
}

void open_fails(const char *url, int flags, int number, const char *words)
{
	const int err = rdmastor_open(url, flags, 0600, &handle);

	cr_assert(err == -number && !handle && strstr(rdmastor_error(), words),
		  "%s gives %d: %s", url, err, rdmastor_error());
	tidily(0);
}

void submit(struct rdmastor_request request)
{
	cr_assert_eq(rdmastor_submit(handle, &request, 1), 1, "%s",
		     rdmastor_error());
}

struct rdmastor_completion reap(void)
{
	struct rdmastor_completion done;

	cr_assert_eq(rdmastor_reap(handle, &done, 1, -1), 1);
	cr_assert_eq(!done.status, !done.reason);
	return done;
}

int run_request(struct rdmastor_request request)
{
	submit(request);
	return reap().status;
}

int write_sample(uint64_t offset, size_t len, size_t shift, uint32_t flags)
{
	return run_request((struct rdmastor_request){
		.op = RDMASTOR_WRITE,
		.flags = flags,
		.offset = offset,
		.buffer = (char *)sample(offset + len + shift) + offset + shift,
		.length = len });
}

int flush_handle(void)
{
	return run_request((struct rdmastor_request){ .op = RDMASTOR_FLUSH });
}

void expect_sample(uint64_t offset, size_t len, size_t shift)
{
	char *bytes = allocate(1, len);
	struct rdmastor_completion done;

	submit((struct rdmastor_request){
		.offset = offset, .buffer = bytes, .length = len });
	done = reap();
	cr_assert(!done.status && done.length == len, "%s", done.reason);
	cr_assert(!memcmp(bytes, sample(offset + len + shift) + offset + shift,
			  len));
	free(bytes);
}
