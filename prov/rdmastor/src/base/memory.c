/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Linux overcommits, so malloc() does not tell when memory runs out. Three
 * things can end it: the host's memory, the limit of the job's cgroup or of one
 * above it, and RLIMIT_AS. One that cannot be read sets no bound.
 */
#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define LINE_SIZE PATH_MAX

/* Copies what follows @key, on the first line that starts with it. */
static bool read_line(const char *folder, const char *name, const char *key,
		      char rest[LINE_SIZE])
{
	size_t skip = strlen(key);
	bool found = false;
	FILE *file;

	if (snprintf(rest, LINE_SIZE, "%s/%s", folder, name) >= LINE_SIZE)
		return false;
	file = fopen(rest, "re");
	if (!file)
		return false;
	while (!found && fgets(rest, LINE_SIZE, file))
		found = !strncmp(rest, key, skip);
	fclose(file);
	if (found) {
		memmove(rest, rest + skip, strlen(rest + skip) + 1);
		rest[strcspn(rest, "\n")] = '\0';
	}
	return found;
}

static bool read_number(const char *folder, const char *name, const char *key,
			size_t *number)
{
	char text[LINE_SIZE], *end;

	if (!read_line(folder, name, key, text))
		return false;
	*number = strtoull(text, &end, 10);
	return end != text;
}

static size_t available_on_host(void)
{
	size_t kib, swap_kib = 0;

	if (!read_number("/proc", "meminfo", "MemAvailable:", &kib))
		return SIZE_MAX;
	read_number("/proc", "meminfo", "SwapFree:", &swap_kib);
	return (kib + swap_kib) * RS_KIB;
}

/* The kernel drops cached files before it kills, so those count as free. */
static size_t available_in(const char *cgroup)
{
	size_t limit, used = 0, active = 0, inactive = 0;

	if (!read_number(cgroup, "memory.max", "", &limit))
		return SIZE_MAX;
	read_number(cgroup, "memory.current", "", &used);
	read_number(cgroup, "memory.stat", "active_file ", &active);
	read_number(cgroup, "memory.stat", "inactive_file ", &inactive);
	return rs_left(limit, rs_left(used, active + inactive));
}

static size_t available_in_cgroups(void)
{
	char cgroup[sizeof(CGROUP_ROOT) + LINE_SIZE] = CGROUP_ROOT;
	char *below_root = cgroup + strlen(CGROUP_ROOT), *slash;
	size_t least = SIZE_MAX;

	if (!read_line("/proc/self", "cgroup", "0::", below_root))
		return SIZE_MAX;
	do {
		least = rs_min(least, available_in(cgroup));
		slash = strrchr(below_root, '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return least;
}

static size_t available_address_space(void)
{
	struct rlimit limit;
	size_t used_kib;

	if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    !read_number("/proc/self", "status", "VmSize:", &used_kib))
		return SIZE_MAX;
	return rs_left(limit.rlim_cur, used_kib * RS_KIB);
}

size_t rs_memory_available(void)
{
	return rs_min(rs_min(available_on_host(), available_in_cgroups()),
		      available_address_space());
}
