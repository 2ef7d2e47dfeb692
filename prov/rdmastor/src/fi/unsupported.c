/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* libfabric calls through an endpoint's tables unchecked, so all must exist. */
#include <rdma/fi_collective.h>

#include "fi/objects.h"

ssize_t rs_fi_unsupported(void)
{
	return -FI_ENOSYS;
}

struct fi_ops_collective rs_fi_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	RS_UNSUPPORTED(fi_ops_collective, barrier),
	RS_UNSUPPORTED(fi_ops_collective, broadcast),
	RS_UNSUPPORTED(fi_ops_collective, alltoall),
	RS_UNSUPPORTED(fi_ops_collective, allreduce),
	RS_UNSUPPORTED(fi_ops_collective, allgather),
	RS_UNSUPPORTED(fi_ops_collective, reduce_scatter),
	RS_UNSUPPORTED(fi_ops_collective, reduce),
	RS_UNSUPPORTED(fi_ops_collective, scatter),
	RS_UNSUPPORTED(fi_ops_collective, gather),
	RS_UNSUPPORTED(fi_ops_collective, msg),
	RS_UNSUPPORTED(fi_ops_collective, barrier2),
};
