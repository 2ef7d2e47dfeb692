/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Both ways of reading /proc/self/maps must give the same, true answers. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "mr/maps.h"
#include "stale/host.h"

#define ORDINARY (RS_MAPS_ANONYMOUS | RS_MAPS_WRITABLE)
#define SHARED (RS_MAPS_SHARED | RS_MAPS_WRITABLE)

static int query(const void *addr, size_t len, struct rs_maps_span *span)
{
	return rs_maps_query(rs_range_of((struct iovec){ (void *)addr, len }),
			     span);
}

#define EXPECT_TRAITS(addr, expected)                                  \
	do {                                                           \
		struct rs_maps_span span_;                             \
		cr_assert_eq(query(addr, 1, &span_), 0, "%s", #addr);  \
		cr_assert_eq(span_.traits, expected, "%s: %#x", #addr, \
			     span_.traits);                            \
	} while (0)

static void tell_kinds_apart(void)
{
	static char bss[MIB];
	static char data[] = "from the program's file";
	int zero = open("/dev/zero", O_RDWR);
	char *heap = malloc(1);
	char stack = 0;

	EXPECT_TRAITS(heap, ORDINARY);
	EXPECT_TRAITS(&stack, ORDINARY);
	EXPECT_TRAITS(&bss[MIB / 2], ORDINARY);
	EXPECT_TRAITS(host_map(PAGE, PRIVATE_ANONYMOUS, -1), ORDINARY);
	EXPECT_TRAITS(host_map_apart(PAGE) - 1, RS_MAPS_ANONYMOUS);

	EXPECT_TRAITS("a constant", 0);
	EXPECT_TRAITS(data, RS_MAPS_WRITABLE);
	EXPECT_TRAITS(host_map(PAGE, MAP_PRIVATE, zero), RS_MAPS_WRITABLE);
	EXPECT_TRAITS(host_map(PAGE, MAP_PRIVATE, host_file(PAGE)),
		      RS_MAPS_WRITABLE);
	EXPECT_TRAITS(host_map(2 * MIB, HUGETLB, -1), RS_MAPS_WRITABLE);

	EXPECT_TRAITS(host_map(PAGE, MAP_SHARED, host_file(PAGE)), SHARED);
	EXPECT_TRAITS(host_map(PAGE, MAP_SHARED | MAP_ANONYMOUS, -1), SHARED);
	EXPECT_TRAITS(host_segment(NULL, PAGE), SHARED);
	free(heap);
}

static void expect_span(const char *addr, size_t len, const char *start,
			const char *end, unsigned int traits)
{
	struct rs_maps_span span;

	cr_assert_eq(query(addr, len, &span), 0);
	cr_assert_eq(span.range.start, (uintptr_t)start);
	cr_assert_eq(span.range.end, (uintptr_t)end);
	cr_assert_eq(span.traits, traits);
}

static void span_whole_mappings(void)
{
	char *low = host_map_apart(6 * PAGE);
	char *middle = low + 2 * PAGE, *high = low + 4 * PAGE;
	char *end = low + 6 * PAGE;
	struct rs_maps_span span;

	expect_span(middle, 1, low, end, ORDINARY);
	SYS(mprotect(middle, 2 * PAGE, PROT_READ));
	expect_span(low, 2 * PAGE, low, middle, ORDINARY);
	expect_span(high, 1, high, end, ORDINARY);
	expect_span(middle - 1, 2, low, high, RS_MAPS_ANONYMOUS);
	expect_span(middle - 1, 2 * PAGE + 2, low, end, RS_MAPS_ANONYMOUS);

	SYS(munmap(middle, 2 * PAGE));
	cr_assert_eq(query(middle, 1, &span), -EFAULT);
	cr_assert_eq(query(middle - 1, 2, &span), -EFAULT);
	cr_assert_eq(query(low, 6 * PAGE, &span), -EFAULT);
	cr_assert_eq(query((void *)(UINTPTR_MAX - 1), 1, &span), -EFAULT);
	cr_assert_eq(query(low, 0, &span), -EINVAL);
}

static void find_the_next_mapping(void)
{
	char *low = host_map_apart(4 * PAGE);
	char *huge = host_map(2 * MIB, HUGETLB, -1);
	struct rs_vma mapping;

	SYS(munmap(low, PAGE));
	for (size_t i = 0; i < 4; i++) {
		cr_assert(!rs_maps_next((uintptr_t)low + i * PAGE, &mapping));
		cr_assert(mapping.range.start == (uintptr_t)low + PAGE &&
			  rs_range_len(mapping.range) == 3 * PAGE &&
			  mapping.traits == ORDINARY && !mapping.is_hugetlb);
	}
	cr_assert(!rs_maps_next((uintptr_t)huge, &mapping));
	cr_assert(mapping.is_hugetlb);
	cr_assert_eq(rs_maps_next(UINTPTR_MAX, &mapping), -EFAULT);
}

/* Lines of many lengths, with names that look like the other fields. */
static void see_past_many_long_names(void)
{
	const size_t count = 100;
	char *pages = host_map_apart(2 * count * PAGE);
	char name[NAME_MAX];

	for (size_t i = 0; i < count; i++) {
		int fd;

		snprintf(name, sizeof(name), "%*s\n 00:00 0 ", 2 * (int)i, "");
		fd = memfd_create(name, 0);
		SYS(mmap(pages + 2 * i * PAGE, PAGE, READ_WRITE,
			 MAP_PRIVATE | MAP_FIXED, fd, 0));
		close(fd);
	}
	for (size_t i = 0; i < 2 * count; i += 7)
		expect_span(pages + i * PAGE, PAGE, pages + i * PAGE,
			    pages + (i + 1) * PAGE,
			    i % 2 ? ORDINARY : RS_MAPS_WRITABLE);
}

static void check_all(void)
{
	tell_kinds_apart();
	span_whole_mappings();
	find_the_next_mapping();
	see_past_many_long_names();
}

Test(maps, by_text)
{
	check_all();
}

Test(maps, by_ioctl_where_the_kernel_has_it)
{
	struct utsname system;

	SYS(uname(&system));
	cr_assert(rs_maps_open() || strverscmp(system.release, "6.11") < 0);
	check_all();
}
