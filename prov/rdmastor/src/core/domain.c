/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "core/domain.h"

#include "base/os.h"
#include "core/progress.h"

/* The first snapshot is taken here, as the thread may wait for the lock. */
static void open_snapshot(struct rs_domain *domain)
{
	rs_snapshot_open(&domain->snapshot);
	if (domain->snapshot.fd < 0)
		return;
	rs_mutex_lock(&domain->lock);
	domain->dump(domain, rs_now());
	rs_mutex_unlock(&domain->lock);
	rs_snapshot_publish(&domain->snapshot);
}

int rs_domain_open(struct rs_domain *domain, const char *device_name,
		   const union rs_addr *addr)
{
	int err = rs_options_load(&domain->options);

	if (!err)
		err = rs_rail_open(&domain->rail, device_name, addr,
				   &domain->options,
				   rs_domain_shared_mutex(domain));
	if (err)
		return err;
	rs_list_init(&domain->workers);
	open_snapshot(domain);
	err = rs_progress_thread_start(domain);
	if (err) {
		rs_snapshot_close(&domain->snapshot);
		rs_rail_close(&domain->rail);
	}
	return err;
}

void rs_domain_close(struct rs_domain *domain)
{
	rs_assert(rs_list_empty(&domain->workers));
	rs_progress_thread_stop(domain);
	rs_snapshot_close(&domain->snapshot);
	rs_rail_close(&domain->rail);
}
