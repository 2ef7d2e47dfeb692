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
	assert_fails(write_disk(0, DISK_SIZE),
		     "Connection refused; gave up after 10 s");
}

static void fail_every_other_flush(void)
{
	if (wire.operation == nvme_cmd_flush && wire.seen[nvme_cmd_flush] % 2)
		wire_break();
}

Test(nvme_recovery, gives_up_if_a_command_always_breaks_the_connection)
{
	script(nvme_cmd_read, 5, ALWAYS, LOSE_REQUEST);
	assert_fails(read_disk(0, DISK_SIZE), "lost the connection");
	script(nvme_cmd_flush, 1, ALWAYS, LOSE_REPLY);
	assert_fails(write_disk(0, DISK_SIZE),
		     "cannot flush: lost the connection");
	reset_nvme(1);
	nvmet.prepare = fail_every_other_flush;
	assert_fails(write_disk(0, DISK_SIZE), "keeps losing");
}

static void change_uuid(void)
{
	if (wire.seen[nvme_cmd_write])
		nvmet.uuid[0] = 2;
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

static double lost_at, repeated_at;

static void time_writes(void)
{
	if (wire.operation == nvme_cmd_write && wire.seen[nvme_cmd_write] <= 2)
		*(wire.seen[nvme_cmd_write] == 1 ? &lost_at :
						   &repeated_at) = now();
}

Test(nvme_recovery, repeats_no_write_that_the_old_controller_may_carry_out)
{
	/* CTRATT, KAS, CQT, and the seconds to wait. */
	static const uint16_t controllers[][4] = {
		{ 0, 0, 0, 2 * KEEP_ALIVE },
		{ NVME_CTRL_CTRATT_TBKAS, 10, 0, 3 * KEEP_ALIVE },
		{ 0, 100, 7000, 2 * 10 + 7 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
		reset_nvme(i);
		nvmet.ctratt = controllers[i][0];
		nvmet.kas = controllers[i][1];
		nvmet.cqt = controllers[i][2];
		nvmet.prepare = time_writes;
		script(nvme_cmd_write, 1, 1, LOSE_REPLY);
		assert_works(write_disk(0, DISK_SIZE));
		cr_assert_geq(repeated_at - lost_at, controllers[i][3]);
		cr_assert_eq(warnings, i + 1, "the wait is not explained");
	}

	reset_nvme(1);
	nvme_job.params.keep_alive = 0;
	script(nvme_cmd_write, 1, 1, LOSE_REPLY);
	assert_fails(write_disk(0, DISK_SIZE), "at any time");
	cr_assert_eq(wire.seen[nvme_cmd_write], 1);

	reset_nvme(1);
	script(nvme_cmd_write, 1, ALWAYS, LOSE_REPLY);
	assert_fails(write_disk(0, DISK_SIZE), "for another 8 s");
}

Test(nvme_recovery, repeats_a_read_at_once)
{
	const double began = now();

	script(nvme_cmd_read, 5, 5, LOSE_REPLY);
	assert_works(read_disk(0, DISK_SIZE));
	cr_assert_lt(now() - began, KEEP_ALIVE);
}

Test(nvme_recovery, waits_for_a_slow_command_while_the_controller_lives)
{
	script(nvme_cmd_flush, 1, ALWAYS, DAWDLE);
	script(nvme_cmd_write, 1, 1, DAWDLE);
	script(nvme_cmd_write, 16, 16, DAWDLE);
	assert_works(write_disk(0, DISK_SIZE));
	cr_assert_eq(wire.seen[CONNECT], 2);
}

Test(nvme_recovery, repeats_a_command_unless_its_status_forbids_that)
{
	static const unsigned int commands[] = { nvme_cmd_read, nvme_cmd_write,
						 nvme_cmd_flush,
						 ADMIN + nvme_admin_identify };
	const int transition = NVME_SCT_PATH << 8 | NVME_SC_ANA_TRANSITION;
	/* A status, how often it comes, and whether the copies work. */
	const int cases[][3] = {
		{ NVME_SC_INTERNAL, 3, true },
		{ NVME_SC_INTERNAL, 1000, false },
		{ NVME_SC_INTERNAL | NVME_SC_DNR, 1, false },
		{ NVME_SC_NS_NOT_READY, 40, true },
		{ transition, 40, true },
		{ transition, INT_MAX, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(cases); j++) {
			bool works;

			reset_nvme(j);
			script(commands[i], 1, (unsigned int)cases[j][1],
			       cases[j][0]);
			works = !write_disk(0, DISK_SIZE) &&
				!read_disk(0, DISK_SIZE);
			cr_assert_eq(works, cases[j][2],
				     "command %zu, case %zu: %s", i, j,
				     reason());
			cr_assert(works || strstr(reason(), "(status 0x"), "%s",
				  reason());
		}
	}
}
