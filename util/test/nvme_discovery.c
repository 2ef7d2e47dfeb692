/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Discovery logs that are long, changing or damaged. */
#include "test/mutate.h"
#include "test/nvme_client.h"

#define GET_LOG (ADMIN + nvme_admin_get_log_page)

SUITE(nvme_discovery, set_up_nvme);

static int choose(void)
{
	return tidily(nvme_choose_subsystem(&nvme_job.params));
}

static void announce(const char *name)
{
	nvmet_announce(name, NVME_NQN_NVME, NVMF_TRTYPE_RDMA);
}

Test(nvme_discovery, chooses_a_subsystem_only_if_there_is_one)
{
	for (int i = 0; i < 4; i++) {
		nvmet_announce("referral", NVME_NQN_DISC, NVMF_TRTYPE_RDMA);
		nvmet_announce("on tcp", NVME_NQN_NVME, NVMF_TRTYPE_TCP);
	}
	assert_fails(choose(), "no subsystem");
	announce("one");
	announce("one  ");
	assert_works(choose());
	cr_assert_str_eq(nvme_job.params.nqn, "one");
	announce("two");
	assert_fails(choose(), "such as one and two");
}

static void add_midway(void)
{
	if (wire.operation == GET_LOG && wire.seen[GET_LOG] == 2)
		announce("late");
}

static void keep_changing(void)
{
	nvmet.log->genctr++;
}

Test(nvme_discovery, reads_a_log_again_that_has_changed)
{
	announce("early");
	nvmet.prepare = add_midway;
	assert_fails(choose(), "such as early and late");
	nvmet.prepare = keep_changing;
	assert_fails(choose(), "keeps changing");
}

Test(nvme_discovery, refuses_a_damaged_header)
{
	nvmet.log->numrec = UINT64_MAX;
	assert_fails(choose(), "malformed discovery log");
	/* Its size in bytes would wrap round. */
	nvmet.log->numrec = htole64(UINT64_C(1) << 54);
	assert_fails(choose(), "malformed discovery log");
	nvmet.log->numrec = htole64(1000);
	assert_fails(choose(), "cannot read the discovery log");
	nvmet.log->numrec = 0;
	nvmet.log->recfmt = htole16(1);
	assert_fails(choose(), "malformed discovery log");
}

Test(nvme_discovery, ends_fields_that_have_no_terminator)
{
	char field[NVMF_TRSVCID_SIZE + 3] = { '"' };

	announce("");
	memset(nvmet.entries, 'x', sizeof(*nvmet.entries));
	memset(field + 1, 'x', NVMF_TRSVCID_SIZE);
	field[NVMF_TRSVCID_SIZE + 1] = '"';
	nvme_job.json = stdout;
	assert_works(tidily(nvme_list_subsystems(&nvme_job)));
	cr_assert(strstr(output(), field));
}

static int trial(unsigned int seed)
{
	int err;

	for (int i = 0; i < 5; i++)
		announce("nqn.2014-08.org.example:disk");
	nvme_job.json = seed % 2 ? stdout : NULL;
	err = tidily(nvme_list_subsystems(&nvme_job));
	cr_assert(!*output() || !err, "part of a log, with seed %u", seed);
	return err;
}

Test(nvme_discovery, mutated_log)
{
	mutate(reset_nvme, trial);
}
