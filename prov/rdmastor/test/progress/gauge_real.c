/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "progress/gauge.h"
#include "stale/host.h"

/* The involuntary ones tell only how busy the machine is. */
size_t gauge_wakeups(void)
{
	struct rusage usage;

	SYS(getrusage(RUSAGE_SELF, &usage));
	return (size_t)usage.ru_nvcsw;
}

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
void gauge_run_short(bool is_short)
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
