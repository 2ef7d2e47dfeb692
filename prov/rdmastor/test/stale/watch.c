/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stale/watch.h"

#include <dlfcn.h>
#include <stdlib.h>

char *watched;
uint64_t cursor;

struct rs_range range(const char *addr, size_t len)
{
	return (struct rs_range){ (uintptr_t)addr, (uintptr_t)addr + len };
}

bool watch(const char *addr, size_t len)
{
	return rs_monitor_watch(range(addr, len), &(struct rs_seams){ 0 });
}

/* Asks for one byte, and so relies on the whole mapping being watched. */
void start_and_watch(void)
{
	cr_assert(rs_monitor_start());
	watched = host_map_apart(2 * LEN);
	SYS(mprotect(watched + LEN, LEN, PROT_NONE));
	cr_assert(watch(watched + LEN / 2, 1));
	skip_changes();
}

void skip_changes(void)
{
	AWAIT(rs_monitor_settled());
	cursor = rs_monitor_cursor();
}

void expect_next(uint64_t *from, struct rs_range expected)
{
	struct rs_range gone;

	cr_assert(rs_monitor_next(from, &gone), "no change was reported");
	cr_assert(gone.start == expected.start && gone.end == expected.end,
		  "%#lx-%#lx has gone, not %#lx-%#lx", gone.start, gone.end,
		  expected.start, expected.end);
}

void expect_none(void)
{
	struct rs_range gone;

	AWAIT(rs_monitor_settled());
	cr_assert(!rs_monitor_next(&cursor, &gone));
}

void expect_only(struct rs_range expected)
{
	AWAIT(rs_monitor_settled());
	expect_next(&cursor, expected);
	expect_none();
}

const struct late *load_late(void)
{
	void *library = dlopen(PROVIDER_DIR "/test/stale/.libs/late.so",
			       RTLD_LAZY);

	cr_assert(library, "%s", dlerror());
	return dlsym(library, "late");
}

void capture_alerts(void)
{
	struct fi_param *params;
	int count;

	/* This call has libfabric read its log level. */
	unsetenv("FI_LOG_LEVEL");
	cr_assert(!fi_getparams(&params, &count));
	fi_freeparams(params);
	bed_capture_stderr();
}

void expect_no_start(const char *reason)
{
	const char *log;

	capture_alerts();
	cr_expect(!rs_monitor_start());
	cr_expect(!rs_monitor_start());
	log = strstr(bed_captured_stderr(), reason);
	cr_assert(log, "the log does not say: %s", reason);
	cr_assert(strstr(log, "FI_RDMASTOR_MR_CACHE_SIZE=0"));
	cr_assert(!strstr(log + 1, reason), "it was logged twice");
}
