/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A controller that is lost in the middle of a copy. */
#include "test/nvme_client.h"

SUITE(nvme_recovery, set_up_nvme);

Test(nvme_recovery, survives_a_mishap_at_each_command)
{
	static const int effects[] = { LOSE_REQUEST, LOSE_REPLY, RESTART,
				       IGNORE };
	static const unsigned int commands[][2] = { { nvme_cmd_read, 5 },
						    { nvme_cmd_write, 5 },
						    { nvme_cmd_flush, 1 } };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(effects); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(commands); j++) {
			reset_nvme(i);
			nvme_job.file = i % 2 ? "-" : LOCAL;
			script(commands[j][0], commands[j][1], commands[j][1],
			       effects[i / 2]);
			assert_works(write_disk(0, DISK_SIZE));
			nvme_job.file = LOCAL;
			assert_works(read_disk(0, DISK_SIZE));
			/* Two queues for each copy, and two for the mishap. */
			cr_assert_eq(wire.seen[CONNECT], 6);
		}
	}
}

Test(nvme_recovery, waits_for_the_target_but_not_for_ever)
{
	script(nvme_cmd_read, 5, 5, RESTART);
	script(CONNECT, 3, 8, FI_ECONNREFUSED);
	assert_works(read_disk(0, DISK_SIZE));

	script(nvme_cmd_write, 5, 5, RESTART);
	script(CONNECT, wire.seen[CONNECT] + 3, ALWAYS, FI_ECONNREFUSED);
	assert_fails(write_disk(0, DISK_SIZE), "Connection refused");
}

Test(nvme_recovery, gives_up_if_a_command_always_breaks_the_connection)
{
	script(nvme_cmd_read, 5, ALWAYS, LOSE_REQUEST);
	assert_fails(read_disk(0, DISK_SIZE), "lost the connection");
	script(nvme_cmd_flush, 1, ALWAYS, LOSE_REPLY);
	assert_fails(write_disk(0, DISK_SIZE), "keeps losing");
}

static void change_uuid(void)
{
	if (wire.seen[nvme_cmd_write])
		nvmet.uuid = 2;
}

Test(nvme_recovery, writes_nothing_to_another_namespace)
{
	nvmet.prepare = change_uuid;
	script(nvme_cmd_write, 5, 5, RESTART);
	assert_fails(write_disk(0, DISK_SIZE), "another namespace");
	cr_assert_eq(wire.seen[nvme_cmd_write], 5);
}

static void lower_limit(void)
{
	if (wire.seen[nvme_cmd_read] >= 5)
		nvmet.mdts = 1;
}

Test(nvme_recovery, splits_requests_for_a_new_controller_with_a_lower_limit)
{
	nvmet.prepare = lower_limit;
	script(nvme_cmd_read, 5, 5, RESTART);
	assert_works(read_disk(0, DISK_SIZE));
}

Test(nvme_recovery, does_not_reconnect_after_a_signal)
{
	script(nvme_cmd_write, 5, 5, INTERRUPT);
	assert_fails(write_disk(0, DISK_SIZE), "interrupted");
	cr_assert_eq(wire.seen[CONNECT], 2);
}
