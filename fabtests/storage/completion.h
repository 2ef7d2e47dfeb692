/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads a completion queue on which errors are to be expected. */
#ifndef FT_STORAGE_COMPLETION_H
#define FT_STORAGE_COMPLETION_H

#include <rdma/fi_errno.h>

#include "common/endpoint.h"

/* Returns false if there is none. After a success, @entry's err is 0. */
static inline bool next_completion(struct fid_cq *cq,
				   struct fi_cq_err_entry *entry)
{
	ssize_t result;

	*entry = (struct fi_cq_err_entry){ 0 };
	result = fi_cq_read(cq, entry, 1);
	/* Another thread may take the error first. */
	if (result == -FI_EAVAIL)
		result = fi_cq_readerr(cq, entry, 0);
	if (result == -FI_EAGAIN)
		return false;
	ft_check("reading the CQ", result);
	return result > 0;
}

#endif
