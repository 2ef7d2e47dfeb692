/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A domain's pools, whose counters prove that a case did what it is named. */
#ifndef FT_REGBENCH_POOLS_H
#define FT_REGBENCH_POOLS_H

#include <rdma/fi_ext_rdmastor.h>

struct pools {
	struct fid_domain *domain;
	const struct fi_rdmastor_pool_ops *ops; /* NULL with other providers */
};

struct pools pools_open(struct fid_domain *domain);
struct fi_rdmastor_counters pools_counters(const struct pools *pools);

/* Ends the program unless the two agree. */
void pools_expect(const char *case_name, const char *what, uint64_t counted,
		  uint64_t expected);

#endif
