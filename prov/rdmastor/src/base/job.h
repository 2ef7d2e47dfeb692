/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the environment says of the parallel job that this process is in. */
#ifndef RS_BASE_JOB_H
#define RS_BASE_JOB_H

#include "base/util.h"

/* Each is zero if nothing tells. */
size_t rs_job_size(void);
size_t rs_job_rank(void);

bool rs_job_local_rank(size_t *rank);

#endif
