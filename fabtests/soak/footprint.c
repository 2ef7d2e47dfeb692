/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "soak/footprint.h"

#include <errno.h>
#include <glob.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/program.h"

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

/* The slack is for pools, which grow to the most that was ever needed. */
static const struct {
	const char *title;
	size_t slack;
} gauges[GAUGES] = {
	[RESIDENT] = { "resident KiB", 1536 }, [HEAP] = { "heap KiB", 256 },
	[PINNED] = { "pinned KiB", 1024 },     [MAPPINGS] = { "mappings", 24 },
	[DESCRIPTORS] = { "descriptors", 0 },
};

/* Counts the lines that start with @label, and sums the numbers behind it. */
static size_t scan(const char *path, const char *label, size_t *sum)
{
	size_t room = 0, count = 0, length = strlen(label);
	FILE *file = fopen(path, "re");
	char *line = NULL;

	if (!file)
		ft_fail("%s: %s", path, strerror(errno));
	while (getline(&line, &room, file) > 0) {
		if (strncmp(line, label, length) != 0)
			continue;
		count++;
		if (sum)
			*sum += strtoul(line + length, NULL, 10);
	}
	free(line);
	fclose(file);
	if (!count)
		ft_fail("%s has no line '%s'", path, label);
	return count;
}

static size_t count_descriptors(void)
{
	glob_t found;
	size_t count;

	if (glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found))
		ft_fail("cannot list /proc/self/fd");
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

struct footprint footprint_of_self(void)
{
	struct mallinfo2 heap = mallinfo2();
	struct footprint now = { 0 };

	/* Pages of files come in as new code runs, and cannot leak. */
	scan("/proc/self/status", "RssAnon:", &now.levels[RESIDENT]);
	scan("/proc/self/status", "RssShmem:", &now.levels[RESIDENT]);
	scan("/proc/self/status", "VmPin:", &now.levels[PINNED]);
	now.levels[HEAP] = ((size_t)heap.uordblks + (size_t)heap.hblkhd) /
			   FT_KIB;
	now.levels[MAPPINGS] = scan("/proc/self/maps", "", NULL);
	now.levels[DESCRIPTORS] = count_descriptors();
	return now;
}

void footprint_print_titles(void)
{
	for (enum gauge gauge = 0; gauge < GAUGES; gauge++)
		printf("  %s", gauges[gauge].title);
}

void footprint_print(const struct footprint *footprint)
{
	for (enum gauge gauge = 0; gauge < GAUGES; gauge++)
		printf("  %*zu", (int)strlen(gauges[gauge].title),
		       footprint->levels[gauge]);
}

/* A sample can catch what is about to be released, but cannot miss a leak. */
static size_t lowest(const struct footprint *samples, size_t count,
		     enum gauge gauge)
{
	size_t level = SIZE_MAX;

	for (size_t i = 0; i < count; i++)
		level = MIN(level, samples[i].levels[gauge]);
	return level;
}

bool footprint_is_flat(unsigned int member, const struct footprint *samples,
		       size_t count)
{
	size_t quarter = count / 4;
	bool is_flat = true;

	for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
		size_t early = lowest(samples + quarter, quarter, gauge);
		size_t late = lowest(samples + count - quarter, quarter, gauge);
		bool grew = late > early + gauges[gauge].slack;

		printf("member %u: %s went from %zu to %zu: %s\n", member,
		       gauges[gauge].title, early, late,
		       grew ? "GROWING" : "flat");
		is_flat &= !grew;
	}
	return is_flat;
}
