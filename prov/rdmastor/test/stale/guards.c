/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Guard regions, which came with Linux 6.13, discard pages with no event. This
 * file also decides whether the machine's kernel can run its program at all.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "mr/uffd.h"
#include "stale/watch.h"

TestSuite(guards, .init = start_and_watch, .timeout = 120);

static void expect_discarded(char *page)
{
	SYS(madvise(page, PAGE, MADV_GUARD_REMOVE));
	cr_assert(!*page);
	expect_none();
}

Test(guards, are_reported_from_madvise)
{
	memset(watched, 1, LEN);
	SYS(madvise(watched + PAGE, PAGE + 1, MADV_GUARD_INSTALL));
	expect_only(range(watched + PAGE, 2 * PAGE));
	expect_discarded(watched + PAGE);
}

Test(guards, are_reported_from_a_call_that_fails_midway)
{
	memset(watched, 1, LEN);
	SYS(munmap(watched + PAGE, PAGE));
	skip_changes();
	cr_assert(madvise(watched, LEN, MADV_GUARD_INSTALL) && errno == ENOMEM);
	expect_only(range(watched, LEN));
	expect_discarded(watched);
}

#if __GLIBC_PREREQ(2, 36)
Test(guards, are_reported_from_process_madvise)
{
	int self = (int)syscall(SYS_pidfd_open, getpid(), 0);

	SYS(self);
	*watched = 1;
	SYS(process_madvise(self, &(struct iovec){ watched, PAGE }, 1,
			    MADV_GUARD_INSTALL, 0));
	expect_only(RS_EVERY_ADDRESS);
	expect_discarded(watched);
}
#endif

/* It does not ask the self-test, whose failure here would be a fault. */
static const char *what_is_lacking(void)
{
	char *page = mmap(NULL, PAGE, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0);
	int fd = rs_uffd_open();
	bool can_watch = fd >= 0 && rs_uffd_register(fd, range(page, PAGE));

	close(fd);
	if (!can_watch)
		return "userfaultfd's write-protect mode";
	return madvise(page, PAGE, MADV_GUARD_INSTALL) ? "MADV_GUARD_INSTALL" :
							 NULL;
}

__attribute__((constructor)) static void check_kernel(void)
{
	const char *lacking = what_is_lacking();

	if (!lacking)
		return;
	printf("the kernel lacks %s\n", lacking);
	exit(77);
}
