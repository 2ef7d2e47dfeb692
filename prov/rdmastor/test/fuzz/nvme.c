/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes what rdmastor-nvme is told: refusals, completions, Identify data, the
 * ANA log and the discovery log. A command must end, give a reason if it fails,
 * and leave no key, page or draft. read_disk() and write_disk() check the
 * bytes.
 */
#include "fuzz/liar.h"
#include "test/nvme_client.h"

#define COMPLETION_SIZE 16
#define ID_AT 12

static void tamper(void *bytes, size_t *len)
{
	char *id = (char *)bytes + ID_AT, kept[2];

	if (*len != COMPLETION_SIZE) {
		liar_damage(bytes, len, *len);
		return;
	}
	/* One in another command's name would revoke a key that is in use. */
	memcpy(kept, id, sizeof(kept));
	liar_damage(bytes, len, COMPLETION_SIZE + 1);
	if (wire.held > 1)
		memcpy(id, kept, sizeof(kept));
}

static int read_some(void)
{
	return read_disk(100, 9001);
}

static int write_some(void)
{
	return write_disk(0, 10 * KIB);
}

static int describe(void)
{
	nvmet.active_list[1] = 3;
	nvme_job.params.nsid = choose(2);
	return tidily(nvme_describe(&nvme_job));
}

static int list_subsystems(void)
{
	return tidily(nvme_list_subsystems(&nvme_job));
}

static int find_subsystem(void)
{
	int err = tidily(nvme_choose_subsystem(&nvme_job.params));

	REQUIRE(err || *nvme_job.params.nqn);
	/* It prints nothing. */
	nvme_job.json = NULL;
	return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int (*const commands[])(void) = { read_some, write_some,
						 describe, list_subsystems,
						 find_subsystem };
	int (*command)(void);
	bool is_refused;
	int err;

	liar_start(data, size);
	reset_nvme(input.seed);
	wire.tamper = tamper;
	command = CHOOSE_FROM(commands);
	nvme_job.json = choose(2) ? stdout : NULL;
	nvme_job.pace = (struct pace){ 8 * KIB, 1 + choose(2) };
	/* Damage is drawn to bytes that are not zero. */
	nvmet.mdts = 5;
	nvmet.maxcmd = 64;
	nvmet.capsule_room = choose(2) * 8 * KIB;
	nvme_job.params.queues = nvmet.queues = (uint16_t)(1 + choose(2));
	nvme_job.params.path_count = 1 + choose(2);
	*nvme_job.params.paths[1].host = '1';
	nvmet_announce("referral", NVME_NQN_DISC, NVMF_TRTYPE_RDMA);
	for (unsigned int ports = 1 + choose(5); ports; ports--)
		nvmet_announce("nqn.disk", NVME_NQN_NVME, NVMF_TRTYPE_RDMA);

	is_refused = choose(16) == 15;
	if (is_refused)
		script(CONNECT, 1, 1, ECONNREFUSED);
	if (choose(4) == 3) {
		script(nvme_cmd_read, 2, 2, RESTART);
		script(nvme_cmd_write, 2, 2, RESTART);
	}
	err = command();
	REQUIRE(!err || is_refused || liar_has_lied(), "%s", reason());
	check_output(err, nvme_job.json);
	return 0;
}
