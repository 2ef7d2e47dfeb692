/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What ends the command, and with which status. */
#include <dirent.h>
#include <getopt.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "stat/look.h"
#include "stat/proc.h"
#include "stat/snapshot.h"

int stat_main(int argc, char **argv);
DIR *__real_opendir(const char *name);
DIR *__wrap_opendir(const char *name);
DIR *__real_fdopendir(int fd);
DIR *__wrap_fdopendir(int fd);

static char processes[] = "/tmp/rdmastor-test-XXXXXX";
static pid_t doomed;

/* The host's only process is this one. */
DIR *__wrap_opendir(const char *name)
{
	return __real_opendir(strcmp(name, "/proc") ? name : processes);
}

DIR *__wrap_fdopendir(int fd)
{
	if (doomed && !kill(doomed, SIGKILL) && waitpid(doomed, NULL, 0) > 0)
		doomed = 0;
	return __real_fdopendir(fd);
}

/* Its folder of descriptors, though open, can then fail even an fstat(). */
Test(command, a_process_may_exit_while_it_is_being_read)
{
	struct process *process;

	doomed = fork();
	cr_assert_geq(doomed, 0);
	while (!doomed)
		pause();
	cr_assert_eq(proc_read(doomed, &process), -ESRCH);
	cr_assert_eq(doomed, 0);
}

Test(command, only_the_process_that_was_asked_for_fails_it,
     .init = cr_redirect_stderr)
{
	char pid[16], entry[64], warning[256] = "";
	char *argv[] = { "rdmastor-stat", "--prometheus", pid, NULL };
	struct rs_snapshot snapshot;

	snprintf(pid, sizeof(pid), "%d", getpid());
	cr_assert(mkdtemp(processes));
	snprintf(entry, sizeof(entry), "%s/%s", processes, pid);
	cr_assert(!mkdir(entry, S_IRWXU));
	rs_snapshot_open(&snapshot);
	cr_assert(!ftruncate(snapshot.fd, sizeof(struct rs_snap_header)));

	cr_expect_eq(stat_main(2, argv), EXIT_SUCCESS);
	fflush(stderr);
	cr_expect(fgets(warning, sizeof(warning), cr_get_redirected_stderr()));
	cr_expect(strstr(warning, "has a damaged snapshot"), "%s", warning);
	optind = 0;
	cr_expect_eq(stat_main(3, argv), EXIT_FAILURE);

	rs_snapshot_close(&snapshot);
	rmdir(entry);
	rmdir(processes);
}
