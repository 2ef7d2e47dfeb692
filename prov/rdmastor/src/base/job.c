/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/job.h"

#include <stdlib.h>

/*
 * Reads the first of @names that holds a number. One launcher may run within a
 * job of another, so the innermost come first.
 */
static bool read_first(const char *const *names, size_t *value)
{
	for (*value = 0; *names; names++) {
		const char *text = getenv(*names);

		if (text && *text >= '0' && *text <= '9') {
			*value = strtoul(text, NULL, 10);
			return true;
		}
	}
	return false;
}

size_t rs_job_size(void)
{
	static const char *const names[] = { "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
					     "FLUX_JOB_SIZE", "SLURM_NTASKS",
					     NULL };
	size_t size;

	read_first(names, &size);
	return size;
}

size_t rs_job_rank(void)
{
	static const char *const names[] = { "PMIX_RANK",    "PMI_RANK",
					     "PALS_RANKID",  "FLUX_TASK_RANK",
					     "SLURM_PROCID", NULL };
	size_t rank;

	read_first(names, &rank);
	return rank;
}

bool rs_job_local_rank(size_t *rank)
{
	static const char *const names[] = {
		"OMPI_COMM_WORLD_LOCAL_RANK",
		"MPI_LOCALRANKID",
		"PALS_LOCAL_RANKID",
		"FLUX_TASK_LOCAL_ID",
		"SLURM_LOCALID",
		NULL,
	};

	return read_first(names, rank);
}
