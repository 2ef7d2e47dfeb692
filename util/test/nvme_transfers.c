/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* NVMe ranges, limits and flushes. */
#include <stdlib.h>

#include "common/print.h"
#include "test/nvme_client.h"

SUITE(nvme_transfers, set_up_nvme);

Test(nvme_transfers, reads_any_range_within_the_namespace)
{
	assert_works(read_disk(0, DISK_SIZE));
	assert_works(read_disk(511, 2));
	assert_works(read_disk(1001, 100001));
	assert_works(read_disk(DISK_SIZE - 1, 1));
	assert_works(read_disk(DISK_SIZE, 0));
	assert_fails(read_disk(DISK_SIZE - 1, 2), "out of range");
}

Test(nvme_transfers, flushes_once_before_success)
{
	assert_works(write_disk(3 * BLOCK, 201 * BLOCK));
	cr_assert_eq(wire.seen[nvme_cmd_flush], 1);
	nvme_job.file = "-";
	assert_works(write_disk(0, DISK_SIZE));
	nvme_job.length = 2 * BLOCK;
	assert_works(write_disk(BLOCK, 5000));
}

Test(nvme_transfers, fails_with_the_status_of_a_command)
{
	const int media = NVME_SC_DNR | NVME_SCT_MEDIA << 8;

	script(nvme_cmd_flush, 1, 1, media | NVME_SC_WRITE_FAULT);
	assert_fails(write_disk(0, DISK_SIZE), "cannot flush: Write Fault");
	script(nvme_cmd_write, 20, 20, NVME_SC_DNR | NVME_SC_CAP_EXCEEDED);
	assert_fails(write_disk(0, DISK_SIZE), "cannot write at byte");
	script(nvme_cmd_read, 3, 3, media | NVME_SC_READ_ERROR);
	assert_fails(read_disk(0, DISK_SIZE), "Unrecovered Read Error");
}

Test(nvme_transfers, keeps_to_the_transfer_limit)
{
	static const size_t limits[][2] = {
		{ 1, 8 * KIB },	   { 3, 32 * KIB },    { 0, DISK_SIZE },
		{ 20, DISK_SIZE }, { 255, DISK_SIZE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		reset_nvme(i);
		nvmet.mdts = (uint8_t)limits[i][0];
		nvme_job.pace.block = MIB;
		assert_works(write_disk(0, DISK_SIZE));
		assert_works(read_disk(0, DISK_SIZE));
		cr_assert_eq(nvmet.longest_transfer, limits[i][1]);
	}
}

Test(nvme_transfers, keeps_to_the_size_of_the_queue)
{
	/* MQES, MAXCMD, and the commands at once. */
	static const uint16_t limits[][3] = { { 1023, 0, MAX_DEPTH },
					      { 5, 0, 5 },
					      { 1023, 8, 7 },
					      { 1023, 1, 1 } };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		reset_nvme(i);
		nvmet.mqes = limits[i][0];
		nvmet.maxcmd = limits[i][1];
		nvme_job.pace = (struct pace){ 1, MAX_DEPTH };
		assert_works(write_disk(0, DISK_SIZE));
		cr_assert_eq(wire.most_held, limits[i][2]);
	}
}

Test(nvme_transfers, refuses_a_bad_write_before_any_block)
{
	static const struct {
		const char *file;
		uint64_t offset, size, length;
		const char *reason;
	} bad[] = {
		{ LOCAL, 1, BLOCK, SIZE_UNKNOWN, "offset 1 is not aligned" },
		{ LOCAL, 0, 100001, SIZE_UNKNOWN, "100001 bytes at offset 0" },
		{ "-", 0, 100001, SIZE_UNKNOWN, "are not aligned" },
		{ "-", 1, BLOCK, BLOCK, "are not aligned" },
		{ LOCAL, 0, DISK_SIZE, 100001, "are not aligned" },
		{ LOCAL, BLOCK, DISK_SIZE, SIZE_UNKNOWN, "are out of range" },
		{ "-", BLOCK, DISK_SIZE, SIZE_UNKNOWN, "more than the 261632" },
		{ "-", 0, 4 * MIB, SIZE_UNKNOWN, "more than the 262144" },
		{ LOCAL, MIB, 0, SIZE_UNKNOWN, "offset 1048576 is out of" },
		{ LOCAL, BLOCK, BLOCK, (uint64_t)-BLOCK, "are out of range" },
		{ LOCAL, 0, 64 * KIB, 128 * KIB, "has only 65536" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		nvme_job.file = bad[i].file;
		nvme_job.length = bad[i].length;
		assert_fails(write_disk(bad[i].offset, bad[i].size),
			     bad[i].reason);
	}
	nvme_job.length = SIZE_UNKNOWN;
	nvmet.is_read_only = true;
	assert_fails(write_disk(0, BLOCK), "write-protected");
	cr_assert_eq(wire.seen[nvme_cmd_write], 0);
}

Test(nvme_transfers, fails_if_a_pipe_ends_before_the_length)
{
	nvme_job.file = "-";
	nvme_job.length = DISK_SIZE;
	assert_fails(write_disk(0, 100 * BLOCK), "ended after 51200 of");
}

Test(nvme_transfers, bench_writes_only_if_told_to)
{
	nvme_job.bench.count = 10;
	assert_works(tidily(nvme_bench(&nvme_job)));
	cr_assert(wire.seen[nvme_cmd_read] && !wire.seen[nvme_cmd_write]);
	nvme_job.bench_writes = true;
	assert_works(tidily(nvme_bench(&nvme_job)));
	cr_assert(wire.seen[nvme_cmd_write] && wire.seen[nvme_cmd_flush]);
}

Test(nvme_transfers, bench_writes_no_more_than_it_says)
{
	static const char zeros[DISK_SIZE];

	nvme_job.bench_writes = true;
	nvme_job.bench.count = 1;
	nvme_job.length = DISK_SIZE;
	assert_works(tidily(nvme_bench(&nvme_job)));
	cr_assert_eq(wire.seen[nvme_cmd_write], 1);
	cr_assert(memcmp(nvmet.disk, zeros, 16 * KIB) != 0);
	cr_assert(!memcmp(nvmet.disk + 16 * KIB, zeros, DISK_SIZE - 16 * KIB));

	nvme_job.bench.count = 9;
	nvme_job.pace.depth = 1;
	script(nvme_cmd_write, 4, 4, NVME_SC_DNR | NVME_SC_INTERNAL);
	assert_fails(tidily(nvme_bench(&nvme_job)),
		     "49152 bytes from offset 0 may have been overwritten");
}

static size_t number_after(const char *text, const char *name)
{
	const char *at = strstr(text, name);

	cr_assert(at, "'%s' lacks '%s'", text, name);
	return strtoul(at + strlen(name), NULL, 10);
}

/* Holds the report against the disk, and returns the bytes that it promises. */
static size_t check_failed_write(size_t len)
{
	static const char zeros[DISK_SIZE];
	size_t durable, changed;
	const char *json;

	cr_assert_eq(write_disk(0, len), -1);
	durable = number_after(reason(), "the first ");
	changed = durable + number_after(reason(), "the next ");
	cr_assert(!memcmp(nvmet.disk, sample(len), durable), "%s", reason());
	cr_assert(!memcmp(nvmet.cache + changed, zeros, DISK_SIZE - changed));
	if (strstr(reason(), "interrupted"))
		return durable;
	cr_assert(freopen("errors", "w", stderr));
	cr_assert_eq(conclude(-1, stdout), 1);
	json = output();
	cr_assert_eq(number_after(json, "\"bytes\": "), durable);
	cr_assert_eq(number_after(json, "\"uncertain_bytes\": "),
		     changed - durable);
	return durable;
}

Test(nvme_transfers, a_failed_write_says_what_reached_the_disk)
{
	const int fault = NVME_SC_DNR | NVME_SC_INTERNAL;

	for (unsigned int nth = 1; nth <= 16; nth++) {
		reset_nvme(nth);
		script(nvme_cmd_write, nth, nth, fault);
		check_failed_write(DISK_SIZE);
		reset_nvme(nth);
		nvme_job.pace.depth = 1;
		script(nvme_cmd_write, nth, nth, fault);
		cr_assert_eq(check_failed_write(DISK_SIZE),
			     (nth - 1) * 16 * KIB);
		reset_nvme(nth);
		script(nvme_cmd_write, nth, nth, RESTART);
		script(CONNECT, 3, ALWAYS, FI_ECONNREFUSED);
		cr_assert_eq(check_failed_write(DISK_SIZE), 0);
	}
	/* A second flush could succeed with the data gone. */
	reset_nvme(1);
	script(nvme_cmd_flush, 1, 1, fault);
	cr_assert_eq(check_failed_write(DISK_SIZE), 0);

	reset_nvme(1);
	nvme_job.file = "-";
	nvme_job.length = DISK_SIZE;
	cr_assert_eq(check_failed_write(50000), 48 * KIB);

	reset_nvme(1);
	script(nvme_cmd_write, 5, 5, INTERRUPT);
	cr_assert_geq(check_failed_write(DISK_SIZE), 5 * 16 * KIB);
}
