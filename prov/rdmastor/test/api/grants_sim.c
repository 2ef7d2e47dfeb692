/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Ways in which a key could outlive its grant, or reach beyond it. */
#include "bed/rma.h"
#include "sim/sim.h"

#define GRANTS 1000

BED_WINDOW_TEST(grants, a_lent_descriptor_keeps_no_key_alive, 3)
{
	struct bed_node *owner, *stalled, *peer;
	struct bed_region *region, *target;
	struct iovec iov = { bed_pattern(8, 1), 8 };
	struct bed_op *write;
	void *desc;

	bed_set("MR_CACHE_SIZE", "0");
	owner = bed_open_rma();
	stalled = bed_open_rma();
	peer = bed_open_rma();
	region = bed_register(owner, iov.iov_base, 8, BED_REMOTE);
	target = bed_register(stalled, bed_zeros(8), 8, BED_REMOTE);
	desc = fi_mr_desc(region->mr);

	sim_stall(stalled->verbs);
	write = bed_rma(owner, stalled, BED_WRITE,
			(struct fi_msg_rma){ .msg_iov = &iov,
					     .desc = &desc,
					     .iov_count = 1,
					     .rma_iov = &target->chunk,
					     .rma_iov_count = 1 },
			FI_INJECT);
	bed_deregister(region);
	bed_check_refused(peer, owner, BED_WRITE, region->chunk);
	bed_check(iov.iov_base, 8, 1);
	sim_resume(stalled->verbs);
	bed_wait(write);
}

BED_WINDOW_TEST(grants, one_byte_before_or_a_damaged_key_changes_nothing, 3)
{
	struct bed_node *owner = bed_open_rma(), *peer = bed_open_rma();
	char *buf = bed_zeros(2 * MIB + 1);
	struct fi_rma_iov chunk =
		bed_register(owner, buf + 1, 2 * MIB, BED_REMOTE)->chunk;

	chunk.addr--;
	bed_check_refused(peer, owner, BED_WRITE, chunk);
	bed_check_refused(peer, owner, BED_READ, chunk);
	chunk.addr++;
	chunk.key |= UINT64_C(0xdead) << 32;
	bed_check_refused(peer, owner, BED_WRITE, chunk);
	bed_check_zeros(buf, 2 * MIB + 1);
}

BED_TEST(grants, a_fence_holds_when_an_access_fails_without_the_device, 3)
{
	struct bed_node *owner = bed_open_rma(), *peer = bed_open_rma();
	char *buf = bed_zeros(300), *flag = bed_zeros(8);
	const struct iovec pieces[] = { { buf, 100 }, { buf + 200, 100 } };
	struct fi_rma_iov data =
		bed_register_pieces(owner, pieces, 2, BED_REMOTE)->chunk;
	struct bed_region *commit = bed_register(owner, flag, 8, BED_REMOTE);
	struct bed_op *first, *second;

	data.len++;
	first = bed_write(peer, owner, &data, 1, 0, 1);
	second = bed_write(peer, owner, &commit->chunk, 1, FI_FENCE, 1);
	bed_refused(first);
	cr_assert_eq(bed_result(second), FI_ECANCELED);
	bed_check_zeros(flag, 8);
}

BED_TEST(grants, no_key_recurs_without_the_cache_or_after_failed_binds, 1)
{
	static uint64_t keys[GRANTS];
	struct bed_node *owner;
	char *buf = bed_zeros(8);

	sim_use_device(SIM_MLX5)->reuses_key_indices = true;
	bed_set("MR_CACHE_SIZE", "0");
	bed_set("WINDOWS", "2");
	owner = bed_open_rma();
	for (size_t i = 0; i < GRANTS; i++) {
		struct bed_region *region = bed_register(owner, buf, 8,
							 BED_REMOTE);

		keys[i] = region->chunk.key;
		if (i % 100 == 99)
			sim_fail_next_bind();
		bed_deregister(region);
		for (size_t earlier = 0; earlier < i; earlier++)
			if (keys[earlier] == keys[i])
				cr_assert_fail("key %zu came back as %zu",
					       earlier, i);
	}
}

BED_TEST(grants, regions_that_stay_open_leave_windows_to_transfers, 1)
{
	struct bed_node *owner, *peer;
	uint64_t regions;

	sim_use_device(SIM_MLX5);
	owner = bed_open_rma();
	peer = bed_open_rma();
	for (size_t i = 0; i < 200; i++)
		bed_register(owner, bed_zeros(8), 8, BED_REMOTE);
	regions = bed_counters(owner).region_grants;
	bed_transfer(owner, peer, MIB);
	cr_assert_eq(bed_counters(owner).region_grants, regions);
}
