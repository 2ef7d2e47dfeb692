/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Completions and Identify data that are stray, cut short or untrue. */
#include "test/mutate.h"
#include "test/nvme_client.h"

#define ID_AT 12

SUITE(nvme_damage, set_up_nvme);

/* With one slot, the repeat finds the next command waiting there. */
Test(nvme_damage, a_repeated_completion_does_not_finish_the_next_command)
{
	nvme_job.pace.depth = 1;
	script(nvme_cmd_read, 1, 1, ANSWER_TWICE);
	assert_fails(read_disk(0, 32 * KIB), "malformed completion");
	script(nvme_cmd_write, 1, 1, ANSWER_TWICE);
	assert_fails(write_disk(0, BLOCK), "malformed completion");
}

static struct {
	uint16_t id_mask;
	size_t len;
} fault;

static void spoil_completion(void *bytes, size_t *len)
{
	if (wire.operation != nvme_cmd_read)
		return;
	((uint16_t *)bytes)[ID_AT / 2] ^= htole16(fault.id_mask);
	*len = fault.len;
}

Test(nvme_damage, refuses_a_stray_completion)
{
	wire.tamper = spoil_completion;
	fault.len = 16;
	for (fault.id_mask = 1; fault.id_mask; fault.id_mask *= 2)
		assert_fails(read_disk(0, BLOCK), "malformed completion");
	/* An idle slot's own identifier. */
	fault.id_mask = MAX_DEPTH + 1;
	assert_fails(read_disk(0, BLOCK), "malformed completion");
}

Test(nvme_damage, refuses_a_completion_of_another_length)
{
	wire.tamper = spoil_completion;
	for (fault.len = 0; fault.len < 16; fault.len++)
		assert_fails(read_disk(0, BLOCK), "malformed completion");
	fault.len = 17;
	assert_fails(read_disk(0, BLOCK), "lost the connection");
}

static struct lie {
	size_t at;
	uint8_t value;
	const char *reason;
} lie;

/* The second Identify is the namespace's. */
static void spoil_namespace(void *bytes, size_t *len)
{
	if (*len == NVME_IDENTIFY_DATA_SIZE &&
	    wire.seen[ADMIN + nvme_admin_identify] == 2)
		((uint8_t *)bytes)[lie.at] = lie.value;
}

#define AT(member) offsetof(struct nvme_id_ns, member)

Test(nvme_damage, refuses_a_namespace_that_it_cannot_use)
{
	static const struct lie lies[] = {
		{ AT(nsze) + 1, 0, "has no namespace 1" },
		{ AT(nsze) + 7, 1, "impossible namespace" },
		{ AT(flbas), 0xff, "impossible namespace" },
		{ AT(lbaf[0].ds), 8, "impossible namespace" },
		{ AT(lbaf[0].ds), 64, "impossible namespace" },
		{ AT(lbaf[0].ds), 23, "huge blocks" },
		{ AT(lbaf[0].ms), 8, "metadata" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lies); i++) {
		reset_nvme(i);
		lie = lies[i];
		wire.tamper = spoil_namespace;
		assert_fails(read_disk(0, BLOCK), lie.reason);
	}
}

Test(nvme_damage, refuses_a_namespace_list_that_is_out_of_order)
{
	nvmet.active_list[1] = 3;
	assert_works(tidily(nvme_describe(&nvme_job)));
	cr_assert(strstr(output(), "nsid          3\n"));
	nvmet.active_list[2] = 2;
	assert_fails(tidily(nvme_describe(&nvme_job)), "malformed");
}

/*
 * read_disk() and write_disk() assert what must hold. With more than one
 * command under way, damage could name another, which no host can tell.
 */
static int read_trial(unsigned int seed)
{
	nvme_job.pace.depth = 1;
	return read_disk(0, 20001);
}

static int write_trial(unsigned int seed)
{
	nvme_job.pace.depth = 1;
	return write_disk(0, 20 * KIB);
}

Test(nvme_damage, mutated_read)
{
	mutate(reset_nvme, read_trial);
}

Test(nvme_damage, mutated_write)
{
	mutate(reset_nvme, write_trial);
}
