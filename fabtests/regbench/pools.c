/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "regbench/pools.h"

#include <inttypes.h>

#include <rdma/fi_errno.h>

#include "common/endpoint.h"
#include "common/program.h"

struct pools pools_open(struct fid_domain *domain)
{
	void *ops = NULL;
	int result = fi_open_ops(&domain->fid, FI_RDMASTOR_POOL_OPS, 0, &ops,
				 NULL);

	if (result != -FI_ENOSYS)
		ft_check("fi_open_ops", result);
	return (struct pools){ domain, ops };
}

struct fi_rdmastor_counters pools_counters(const struct pools *pools)
{
	struct fi_rdmastor_counters counters = { .size = sizeof(counters) };

	if (pools->ops)
		ft_check("read_counters",
			 pools->ops->read_counters(pools->domain, &counters));
	return counters;
}

void pools_expect(const char *case_name, const char *what, uint64_t counted,
		  uint64_t expected)
{
	if (counted != expected)
		ft_fail("%s: the provider counted %" PRIu64 " %s, not %" PRIu64
			"; check its settings and 'ulimit -l'",
			case_name, counted, what, expected);
}
