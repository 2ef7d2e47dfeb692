/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One binary serves libfabric 1.17 and 2.x, and builds against either. These
 * constants are deprecated in the headers of one, or missing from them.
 */
#ifndef RS_FI_COMPAT_H
#define RS_FI_COMPAT_H

#include <rdma/fi_eq.h>

#define RS_FI_MR_BASIC 1
#define RS_FI_MR_SCALABLE 2
#define RS_FI_ORDER_STRICT UINT64_C(0x1ff)
#define RS_FI_REG_MR (UINT64_C(1) << 59)
/* FI_PROGRESS_CONTROL_UNIFIED, which manual progress satisfies. */
#define RS_FI_PROGRESS_UNIFIED (FI_PROGRESS_MANUAL + 1)
/* FI_SOCKADDR_IP, from 2.3 on: either of the two families. */
#define RS_FI_SOCKADDR_IP 17

/* From this version of the API on, fi_cq_err_entry ends with src_addr. */
#define RS_FI_ERR_SOURCE_VERSION FI_VERSION(1, 20)
#define RS_FI_ERR_SOURCE_OFFSET                                              \
	((offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t) + \
	  _Alignof(fi_addr_t) - 1) /                                         \
	 _Alignof(fi_addr_t) * _Alignof(fi_addr_t))

#endif
