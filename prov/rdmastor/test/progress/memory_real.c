/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Making memory short, and how the provider finds that out. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/os.h"
#include "bed/real.h"
#include "progress/gauge.h"
#include "stale/host.h"

static void write_setting(const char *cgroup, const char *name,
			  const char *value)
{
	char path[128];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", cgroup, name);
	file = fopen(path, "w");
	cr_assert(file, "%s: %s", path, strerror(errno));
	fputs(value, file);
	SYS(fclose(file));
}

/* As a batch system does it: the limit is on a cgroup above the process's. */
static void limit_cgroup(bool is_short)
{
	char job[64], task[80], limit[32] = "max";

	snprintf(job, sizeof(job), "/sys/fs/cgroup/job%d", getpid());
	snprintf(task, sizeof(task), "%s/task", job);
	if (is_short) {
		snprintf(limit, sizeof(limit), "%zu", GAUGE_RESERVE);
		write_setting("/sys/fs/cgroup", "cgroup.subtree_control",
			      "+memory");
		SYS(mkdir(job, 0700));
		SYS(mkdir(task, 0700));
		write_setting(task, "cgroup.procs", "0");
	}
	write_setting(job, "memory.max", limit);
}

/* Outside the guest, the cgroups are not the test's to change. */
static void fake_meminfo(bool is_short)
{
	char path[] = "/tmp/meminfo-XXXXXX";
	int fd;

	sandbox_need("it replaces /proc/meminfo");
	if (!is_short) {
		SYS(umount2("/proc/meminfo", MNT_DETACH));
		return;
	}
	fd = mkstemp(path);
	SYS(dprintf(fd, "MemFree: 1 kB\nMemAvailable: 1 kB\nSwapFree: 0 kB\n"));
	close(fd);
	SYS(mount(path, "/proc/meminfo", NULL, MS_BIND, NULL));
	SYS(unlink(path));
}

void gauge_run_short(bool is_short)
{
	if (world_has_device())
		limit_cgroup(is_short);
	else
		fake_meminfo(is_short);
}

/* The guest's kernel has no version 1 cgroups, so these files are made up. */
Test(gauge, available_memory_is_the_least_of_its_bounds)
{
	static const char *const folders[] = { "proc",
					       "proc/self",
					       "sys",
					       "sys/fs",
					       "sys/fs/cgroup",
					       "sys/fs/cgroup/memory",
					       "sys/fs/cgroup/memory/job" };
	const char *job = folders[BED_COUNT(folders) - 1];
	const struct rlimit address_space = { 64 * KIB * MIB, RLIM_INFINITY };
	char root[] = "/tmp/root-XXXXXX";

	world_need_verbs("it involves no transport, so once is enough");
	cr_assert(mkdtemp(root));
	SYS(chdir(root));
	for (size_t i = 0; i < BED_COUNT(folders); i++)
		SYS(mkdir(folders[i], 0700));
	SYS(chroot("."));
	cr_assert_eq(rs_memory_available(), SIZE_MAX);

	write_setting(
		"proc", "meminfo",
		"MemFree: 1 kB\nMemAvailable:  900 kB\nSwapFree: 100 kB\n");
	cr_assert_eq(rs_memory_available(), 1000 * KIB);

	write_setting("proc/self", "cgroup", "5:pids:/\n4:memory:/job/task\n");
	write_setting(job, "memory.limit_in_bytes", "9000\n");
	write_setting(job, "memory.usage_in_bytes", "5000\n");
	write_setting(job, "memory.stat",
		      "total_inactive_file 200\ntotal_active_file 30\n");
	cr_assert_eq(rs_memory_available(), 4230);

	write_setting("proc/self", "status", "VmSize:\t67108862 kB\n");
	SYS(setrlimit(RLIMIT_AS, &address_space));
	cr_assert_eq(rs_memory_available(), 2 * KIB);
}
