/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/nvme_client.h"

struct nvme_job nvme_job;

void reset_nvme(uint64_t seed)
{
	nvmet_reset(seed);
	nvme_job = (struct nvme_job){
		.params = { .path_count = 1,
			    .nqn = "nqn.disk",
			    .host.nqn = "nqn.host",
			    .timeout = TIMEOUT,
			    .keep_alive = KEEP_ALIVE,
			    .queues = 1,
			    .hooks = &tool_hooks },
		.length = SIZE_UNKNOWN,
		.file = LOCAL,
		.pace = { 16 * KIB, 4 },
	};
}

void set_up_nvme(void)
{
	bed_open();
	reset_nvme(1);
}

int read_disk(uint64_t offset, uint64_t len)
{
	struct nvme_job job = nvme_job;
	int err;

	memcpy(nvmet.cache, sample(DISK_SIZE), DISK_SIZE);
	memcpy(nvmet.disk, nvmet.cache, DISK_SIZE);
	write_file(LOCAL, OLD_TEXT, strlen(OLD_TEXT));
	job.offset = offset;
	job.length = len;
	err = tidily(nvme_get(&job));
	cr_assert(err ? file_holds(LOCAL, OLD_TEXT, strlen(OLD_TEXT)) :
			wire.is_deceitful ||
				  file_holds(LOCAL, sample(DISK_SIZE) + offset,
					     len),
		  "the target is wrong after '%s'", reason());
	return err;
}

int write_disk(uint64_t offset, size_t len)
{
	static const char zeros[DISK_SIZE];
	int err;

	memset(nvmet.cache, 0, DISK_SIZE);
	memset(nvmet.disk, 0, DISK_SIZE);
	if (strcmp(nvme_job.file, "-") != 0)
		write_file(LOCAL, sample(len), len);
	else
		pipe_in(len);
	nvme_job.offset = offset;
	err = tidily(nvme_put(&nvme_job));
	if (err || wire.is_deceitful)
		return err;
	len = MIN(len, nvme_job.length);
	cr_assert(!memcmp(nvmet.disk + offset, sample(len), len),
		  "the range is not on the disk");
	cr_assert(!memcmp(nvmet.disk, zeros, offset) &&
		  !memcmp(nvmet.disk + offset + len, zeros,
			  DISK_SIZE - offset - len));
	return 0;
}
