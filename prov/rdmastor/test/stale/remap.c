/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A watched mapping is grown and written, which leaves it in two for good. */
#include "stale/watch.h"

#define GROWN (LEN + LEN / 2)
#define ID 1
#define FIXED (MREMAP_MAYMOVE | MREMAP_FIXED)

static void grow(bool by_mmap)
{
	start_and_watch();
	memset(watched, 0, LEN);
	if (by_mmap)
		host_map_over(watched + LEN, GROWN - LEN);
	else
		SYS(mprotect(watched + LEN, GROWN - LEN, READ_WRITE));
	bed_fill(watched, GROWN, ID);
}

static void grow_by_mprotect(void)
{
	grow(false);
}

TestSuite(remap, .timeout = 120);

static bool is_mapped(char *page)
{
	return !msync(page, PAGE, MS_ASYNC);
}

/* Follows the mapping to where it has gone. */
static void expect_remap(size_t old_len, size_t new_len, int flags, char *to)
{
	char *result;

	errno = 0;
	result = mremap(watched, old_len, new_len, flags, to);
	cr_assert(result != MAP_FAILED && !errno, "mremap: %s",
		  strerror(errno));
	cr_assert(!to || result == to);
	bed_check(result, rs_min(new_len, GROWN), ID);
	for (size_t at = GROWN; at < new_len; at += PAGE)
		cr_assert(!result[at]);
	for (size_t at = 0; result != watched && at < old_len; at += PAGE)
		cr_assert_eq(is_mapped(watched + at),
			     !!(flags & MREMAP_DONTUNMAP));
	watched = result;
}

static void expect_error(size_t new_len, int flags, char *to, int err)
{
	cr_assert_eq(mremap(watched, GROWN, new_len, flags, to), MAP_FAILED);
	cr_assert_eq(errno, err, "%s", strerror(errno));
	bed_check(watched, LEN, ID);
}

static void grow_twice(void)
{
	expect_remap(GROWN - 1, 4 * LEN - 1, MREMAP_MAYMOVE, NULL);
	expect_remap(4 * LEN, 64 * LEN, MREMAP_MAYMOVE, NULL);
}

Test(remap, grows_what_mprotect_has_grown, .init = grow_by_mprotect)
{
	struct rs_range old = range(watched, LEN);

	grow_twice();
	AWAIT(rs_monitor_settled());
	expect_next(&cursor, old);
}

Test(remap, grows_what_mmap_has_grown)
{
	grow(true);
	grow_twice();
}

Test(remap, grows_it_in_a_child, .init = grow_by_mprotect)
{
	host_join(host_fork(grow_twice));
}

Test(remap, grows_it_in_place_if_there_is_room, .init = grow_by_mprotect)
{
	expect_error(2 * LEN, 0, NULL, ENOMEM);
	SYS(munmap(watched + GROWN, 2 * LEN - GROWN));
	expect_remap(GROWN, 2 * LEN, 0, watched);
}

Test(remap, moves_it_to_a_given_place, .init = grow_by_mprotect)
{
	expect_remap(GROWN, GROWN, FIXED, host_map_apart(GROWN));
	expect_remap(GROWN, GROWN, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
	expect_remap(GROWN, 2 * LEN, FIXED, host_map_apart(2 * LEN));
	expect_remap(2 * LEN, LEN + PAGE, FIXED, host_map_apart(LEN + PAGE));
}

/* Linux 6.17 would move the first piece, and then refuse the second. */
Test(remap, moves_it_if_it_has_grown_downwards, .init = start_and_watch)
{
	host_map_over(watched, LEN / 2);
	SYS(mprotect(watched + LEN, GROWN - LEN, READ_WRITE));
	bed_fill(watched, GROWN, ID);
	expect_remap(GROWN, GROWN, FIXED | MREMAP_DONTUNMAP,
		     host_map_apart(GROWN));
}

Test(remap, still_refuses_what_is_wrong, .init = grow_by_mprotect)
{
	expect_error(GROWN, FIXED, watched + LEN, EINVAL);
	expect_error(GROWN, MREMAP_FIXED, host_map_apart(GROWN), EINVAL);
	SYS(mprotect(watched + LEN, PAGE, PROT_READ));
	expect_error(4 * LEN, MREMAP_MAYMOVE, NULL, EFAULT);
	SYS(munmap(watched + LEN, PAGE));
	expect_error(4 * LEN, MREMAP_MAYMOVE, NULL, EFAULT);
}

Test(remap, works_for_a_library_that_is_loaded_later, .init = grow_by_mprotect)
{
	const struct late *late = load_late();

	rs_monitor_tidy();
	watched = late->resize(watched, GROWN, 4 * LEN);
	SYS(watched);
	bed_check(watched, GROWN, ID);
}
