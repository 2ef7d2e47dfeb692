/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Works on the spare device that fabtests/guest/links.test makes. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "progress/link.h"
#include "stale/host.h"

static char *spare(const char *variable)
{
	char *name = getenv(variable);

	cr_assert(name, "%s is not set: use scripts/test links", variable);
	return name;
}

static pid_t spawn(char *const *argv)
{
	pid_t pid;

	cr_assert(!posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ));
	return pid;
}

/*
 * As if the cable were pulled. Once its interface has been set down with
 * connections open, Soft-RoCE connects for no process any more.
 */
void link_set(bool up)
{
	char *argv[] = { "ip",	    "link",
			 "set",	    spare("RS_TEST_INTERFACE"),
			 "carrier", up ? "on" : "off",
			 NULL };
	int status;

	SYS(waitpid(spawn(argv), &status, 0));
	cr_assert_eq(status, 0);
}

/* The command ends only once every process has closed the device. */
void link_remove_device(void)
{
	char *argv[] = { "rdma", "link", "delete", spare("RS_TEST_SPARE"),
			 NULL };

	spawn(argv);
}
