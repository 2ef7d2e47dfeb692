/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Several queues, several paths, keep-alives, and data in the capsule. */
#include "test/library.h"

#define TWO_PATHS "nvme://0,1/nqn.disk/1" DISK_ARGUMENTS
#define QUIESCE_SECONDS (2 * KEEP_ALIVE)

SUITE(nvme_paths, set_up_nvme);

static unsigned int path_of_a_read(void)
{
	const unsigned int before = nvmet.by_path[1];
	char bytes[BLOCK];

	cr_assert_eq(run_request((struct rdmastor_request){ .buffer = bytes,
							    .length = BLOCK }),
		     0);
	return nvmet.by_path[1] != before;
}

Test(nvme_paths, spreads_commands_over_the_queues_that_it_gets)
{
	nvmet.queues = 3;
	nvmet.mdts = 1;
	open_handle(DISK_URL "&queues=8", O_RDWR);
	cr_assert_eq(wire.links, 4);
	cr_assert_eq(write_sample(0, 240 * KIB, 0, 0), 0);
	for (int queue = 1; queue <= 3; queue++)
		cr_assert_eq(nvmet.by_queue[queue], 10);
	script(nvme_cmd_read, 5, 5, LOSE_REPLY);
	expect_sample(0, 240 * KIB, 0);
	close_handle();
}

Test(nvme_paths, a_small_write_needs_no_key)
{
	size_t before;

	nvmet.capsule_room = 4 * KIB;
	open_handle(DISK_URL, O_RDWR);
	before = pool.mappings_made;
	cr_assert_eq(write_sample(0, 4 * KIB, 0, 0), 0);
	cr_assert_eq(pool.mappings_made, before);
	cr_assert_eq(write_sample(4 * KIB, 4 * KIB + BLOCK, 0, 0), 0);
	cr_assert_eq(pool.mappings_made, before + 1);
	expect_sample(0, 8 * KIB, 0);
	close_handle();
}

Test(nvme_paths, asks_for_invalidation_only_of_keys_that_allow_it)
{
	for (int can = 0; can < 2; can++) {
		wire.can_invalidate = can;
		pool.mappings_made = pool.invalidations = 0;
		open_handle(DISK_URL, O_RDWR);
		cr_assert_eq(write_sample(0, 64 * KIB, 0, 0), 0);
		expect_sample(0, 64 * KIB, 0);
		close_handle();
		cr_assert_eq(pool.invalidations, can ? pool.mappings_made : 0);
	}
}

Test(nvme_paths, keeps_every_path_alive_while_it_is_idle)
{
	open_handle(TWO_PATHS, O_RDWR);
	wire_idle(handle, 10 * KEEP_ALIVE);
	cr_assert_geq(wire.seen[ADMIN + nvme_admin_keep_alive], 2 * 30);
	cr_assert_eq(wire.seen[CONNECT], 4);
	close_handle();
}

Test(nvme_paths, follows_the_ana_states)
{
	nvmet.ana_state[0] = NVME_ANA_STATE_NONOPTIMIZED;
	open_handle(TWO_PATHS, O_RDWR);
	cr_assert_eq(path_of_a_read(), 1);
	/* A command's status tells of this, */
	nvmet.ana_state[1] = NVME_ANA_STATE_INACCESSIBLE;
	cr_assert_eq(path_of_a_read(), 0);
	/* and only the log of this. */
	nvmet.ana_state[1] = NVME_ANA_STATE_OPTIMIZED;
	wire_idle(handle, KEEP_ALIVE);
	cr_assert_eq(path_of_a_read(), 1);

	memset(nvmet.ana_state, NVME_ANA_STATE_INACCESSIBLE, WIRE_PATHS);
	cr_assert_eq(write_sample(0, BLOCK, 0, 0), -EIO);
	cr_assert_lt(wire.seen[nvme_cmd_write], 200);
	close_handle();
}

Test(nvme_paths, fails_over_from_a_cut_path_and_takes_it_back)
{
	unsigned int first;
	double began;

	open_handle(TWO_PATHS, O_RDWR);
	first = path_of_a_read();
	wire.is_cut[first] = true;
	began = now();
	cr_assert_eq(path_of_a_read(), !first);
	cr_assert_leq(now() - began, 1.5 * KEEP_ALIVE);

	wire.is_cut[first] = false;
	wire_idle(handle, TIMEOUT);
	cr_assert_eq(path_of_a_read(), !first);
	wire.is_cut[!first] = true;
	cr_assert_eq(path_of_a_read(), first);
	close_handle();
}

Test(nvme_paths, writes_wait_for_the_lost_controller_and_reads_do_not)
{
	double began;

	open_handle(TWO_PATHS, O_RDWR);
	script(nvme_cmd_write, 1, 1, LOSE_REPLY);
	began = now();
	submit((struct rdmastor_request){ .op = RDMASTOR_WRITE,
					  .offset = BLOCK,
					  .buffer = (char *)sample(BLOCK),
					  .length = BLOCK });
	wire_idle(handle, 1);
	path_of_a_read();
	submit((struct rdmastor_request){
		.op = RDMASTOR_DISCARD, .offset = 0, .length = BLOCK });
	wire_idle(handle, QUIESCE_SECONDS - 1.5);
	cr_assert(wire.seen[nvme_cmd_write] == 1 && !wire.seen[nvme_cmd_dsm]);
	cr_assert(!reap().status && !reap().status);
	cr_assert_geq(now() - began, QUIESCE_SECONDS);
	close_handle();
}

Test(nvme_paths, a_flush_on_another_path_does_not_vouch_for_a_write)
{
	open_handle(TWO_PATHS, O_RDWR);
	cr_assert_eq(write_sample(0, BLOCK, 0, RDMASTOR_UNSTABLE), 0);
	nvmet.ana_state[path_of_a_read()] = NVME_ANA_STATE_NONOPTIMIZED;
	wire_idle(handle, KEEP_ALIVE);
	cr_assert_eq(flush_handle(), -ENODATA);
	close_handle();
}

Test(nvme_paths, opens_with_a_path_down_and_adds_it_later)
{
	for (int has_no_port = 0; has_no_port < 2; has_no_port++) {
		bool *is_down = has_no_port ? wire.has_no_port : wire.is_cut;

		reset_nvme(1);
		is_down[0] = true;
		open_handle(TWO_PATHS, O_RDWR);
		cr_assert_lt(now(), TIMEOUT / 2.0);
		is_down[0] = false;
		wire_idle(handle, TIMEOUT);
		wire.is_cut[1] = true;
		cr_assert_eq(path_of_a_read(), 0);
		close_handle();
	}
}

Test(nvme_paths, uses_no_path_that_has_another_namespace)
{
	nvmet.uuid[1] = 2;
	open_fails(TWO_PATHS, O_RDWR, ESTALE, "has another namespace 1");
	open_fails("nvme://0,unknown/nqn.disk/1", O_RDWR, ENXIO, "the host");

	wire.is_cut[1] = true;
	open_handle(TWO_PATHS, O_RDWR);
	wire.is_cut[1] = false;
	wire.is_cut[0] = true;
	cr_assert_neq(write_sample(0, BLOCK, 0, 0), 0);
	cr_assert_eq(nvmet.by_path[1], 0);
	close_handle();
}

Test(nvme_paths, notices_a_namespace_that_is_swapped_under_its_controller)
{
	for (int is_idle = 0; is_idle < 2; is_idle++) {
		reset_nvme(1);
		open_handle(DISK_URL, O_RDWR);
		nvmet.uuid[0] = 2;
		if (is_idle)
			wire_idle(handle, 2);
		else
			script(nvme_cmd_write, 1, 1, NVME_SCT_PATH << 8);
		cr_assert_eq(write_sample(0, BLOCK, 0, 0), -ESTALE);
		cr_assert_eq(nvmet.by_path[0], 0);
		close_handle();
	}
}

Test(nvme_paths, one_failure_to_give_the_uuid_does_not_cost_the_path)
{
	const unsigned int identify = ADMIN + nvme_admin_identify;

	open_handle(DISK_URL, O_RDWR);
	script(identify, 6, 6, NVME_SC_DNR | NVME_SC_INVALID_NS);
	wire_break();
	wire_idle(handle, 3);
	cr_assert_eq(write_sample(0, BLOCK, 0, 0), 0);
	cr_assert_eq(wire.seen[CONNECT], 6);
	close_handle();
}

Test(nvme_paths, a_controller_with_no_cache_loses_no_write)
{
	nvmet.has_no_cache = true;
	open_handle(DISK_URL, O_RDWR);
	cr_assert_eq(write_sample(0, BLOCK, 0, RDMASTOR_UNSTABLE), 0);
	wire_break();
	cr_assert_eq(flush_handle(), 0);
	close_handle();
}

Test(nvme_paths, says_why_it_cannot_open)
{
	open_fails("nvme://0/nqn.disk/9", O_RDONLY, ENOENT, "no namespace 9");
	open_fails(DISK_URL, O_RDWR | O_CREAT | O_EXCL, EINVAL, "created");
	nvmet.is_read_only = true;
	open_fails(DISK_URL, O_RDWR, EROFS, "write-protected");
	script(CONNECT, 1, ALWAYS, FI_ECONNREFUSED);
	open_fails(TWO_PATHS, O_RDONLY, ECONNREFUSED, "cannot reach");
}
