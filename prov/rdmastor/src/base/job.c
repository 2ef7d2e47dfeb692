/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/job.h"

#include <stdlib.h>

/*
 * Reads the first of @names that holds a number. One launcher may run inside
 * another's job, so the innermost are listed first.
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

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

bool rs_job_size(size_t *size)
{
	return read_first(NAMES("OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
				"FLUX_JOB_SIZE", "SLURM_NTASKS"),
			  size);
}

bool rs_job_rank(size_t *rank)
{
	return read_first(NAMES("PMIX_RANK", "PMI_RANK", "PALS_RANKID",
				"FLUX_TASK_RANK", "SLURM_PROCID"),
			  rank);
}

bool rs_job_local_rank(size_t *rank)
{
	return read_first(NAMES("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
				"PALS_LOCAL_RANKID", "FLUX_TASK_LOCAL_ID",
				"SLURM_LOCALID"),
			  rank);
}
