/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Linux overcommits, so malloc() does not tell when memory runs out. Three
 * things can end it: the host's memory, the limit of the job's cgroup or of one
 * above it, and RLIMIT_AS. One that cannot be read sets no bound.
 */
#include "base/os.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"

#define LINE_SIZE PATH_MAX

struct cgroup_version {
	/* What comes before the process's path in /proc/self/cgroup. */
	const char *prefix;
	const char *root;
	const char *limit;
	const char *usage;
	/* Keys in memory.stat. */
	const char *active_file;
	const char *inactive_file;
};

static const struct cgroup_version cgroup_versions[] = {
	{ ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes",
	  "memory.usage_in_bytes", "total_active_file ",
	  "total_inactive_file " },
	{ "0::", "/sys/fs/cgroup", "memory.max", "memory.current",
	  "active_file ", "inactive_file " },
};

/* Copies what follows @key, on the first line where it starts a word. */
static bool read_line(const char *dir, const char *name, const char *key,
		      char rest[LINE_SIZE])
{
	const char *found = NULL;
	FILE *file;

	if (snprintf(rest, LINE_SIZE, "%s/%s", dir, name) >= LINE_SIZE)
		return false;
	file = fopen(rest, "re");
	if (!file)
		return false;
	while (!found && fgets(rest, LINE_SIZE, file)) {
		found = strstr(rest, key);
		if (found && found != rest && isalpha((unsigned char)found[-1]))
			found = NULL;
	}
	fclose(file);
	if (!found)
		return false;
	rest[strcspn(rest, "\n")] = '\0';
	found += strlen(key);
	memmove(rest, found, strlen(found) + 1);
	return true;
}

static bool read_number(const char *dir, const char *name, const char *key,
			size_t *number)
{
	char text[LINE_SIZE], *end;

	if (!read_line(dir, name, key, text))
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

/* The page cache is reclaimed before an OOM kill, so it counts as free. */
static size_t available_in(const struct cgroup_version *version,
			   const char *cgroup)
{
	size_t limit, used = 0, active = 0, inactive = 0;

	if (!read_number(cgroup, version->limit, "", &limit))
		return SIZE_MAX;
	read_number(cgroup, version->usage, "", &used);
	read_number(cgroup, "memory.stat", version->active_file, &active);
	read_number(cgroup, "memory.stat", version->inactive_file, &inactive);
	return rs_sub_sat(limit, rs_sub_sat(used, active + inactive));
}

static size_t available_in_cgroups(const struct cgroup_version *version)
{
	char path[LINE_SIZE], cgroup[2 * LINE_SIZE], *slash;
	size_t least = SIZE_MAX;

	if (!read_line("/proc/self", "cgroup", version->prefix, path))
		return SIZE_MAX;
	do {
		snprintf(cgroup, sizeof(cgroup), "%s%s", version->root, path);
		least = rs_min(least, available_in(version, cgroup));
		slash = strrchr(path, '/');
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
	return rs_sub_sat(limit.rlim_cur, used_kib * RS_KIB);
}

size_t rs_memory_available(void)
{
	size_t least = rs_min(available_on_host(), available_address_space());

	for (size_t i = 0; i < RS_ARRAY_SIZE(cgroup_versions); i++)
		least = rs_min(least,
			       available_in_cgroups(&cgroup_versions[i]));
	return least;
}
