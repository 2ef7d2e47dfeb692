/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Works on the spare devices that fabtests/guest/links.test makes. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "bed/rma.h"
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

static struct bed_node *near, *far;

/* Returns a region at the far end, with pattern 1. */
static struct bed_region *connect_by_cable(void)
{
	near = bed_open(.hints = bed_rma_hints(),
			.host = spare("RS_TEST_NEAR_END"));
	far = bed_open(.hints = bed_rma_hints(),
		       .host = spare("RS_TEST_FAR_END"));
	bed_transfer(near, far, 8);
	return bed_register(far, bed_pattern(MIB, 1), MIB, BED_REMOTE);
}

/*
 * The cable holds each ACK back, so that the message's comes amid the response
 * to a READ that was posted after it.
 */
BED_TEST(links, late_acks_do_no_harm_to_a_read, 1)
{
	struct bed_region *region = connect_by_cable();

	for (uint64_t tag = 0; tag < 3; tag++) {
		struct bed_op *send = bed_send(near, far, 8, tag, tag);

		bed_check_remote(near, far, &region->chunk, 1, 1);
		bed_wait(send);
	}
	bed_transfer(far, near, MIB);
}

BED_TEST(links, lost_packets_do_no_harm_to_a_write, 1)
{
	struct bed_region *region = connect_by_cable();

	bed_wait(bed_write(near, far, &region->chunk, 1, 0, 2));
	bed_check_remote(near, far, &region->chunk, 1, 2);
}
