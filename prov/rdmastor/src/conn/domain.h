/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A domain: one open device, its memory, and the service thread.
 *
 * Its mutex guards the list of engines and the setting up of objects. The data
 * path takes it only under FI_THREAD_DOMAIN; see base/lock.h.
 */
#ifndef RS_CONN_DOMAIN_H
#define RS_CONN_DOMAIN_H

#include "base/list.h"
#include "base/options.h"
#include "base/thread.h"
#include "mr/rkey.h"
#include "stat/snapshot.h"

struct rs_domain {
	struct rs_mutex lock;
	/* The caller sets these two before opening it. */
	bool parallel;
	bool auto_progress;
	bool device_gone;
	bool has_input;
	uint64_t next_round;
	struct rs_options options;
	struct rs_device device;
	struct rs_mr_pools pools;
	struct rs_thread *service;
	struct rs_list workers;
	uint32_t workers_started;

	struct rs_snapshot snapshot;
	struct rs_snap_domain record;
	/* An engine or a connection has opened since the last snapshot. */
	atomic_bool has_news;
};

/* @domain is otherwise zeroed, and @addr is one of the device's. */
int rs_domain_open(struct rs_domain *domain, const char *device_name,
		   const union rs_addr *addr);
void rs_domain_close(struct rs_domain *domain);

/* Whether a device can serve @options. Logs the cause and the remedy if not. */
bool rs_domain_suits(const struct rs_options *options, const char *device_name,
		     const struct rs_device_limits *limits);

/* What to give rs_lock_init() for an object of this domain. */
static inline struct rs_mutex *rs_domain_shared_mutex(struct rs_domain *domain)
{
	return domain->parallel ? NULL : &domain->lock;
}

static inline void rs_domain_lock(struct rs_domain *domain)
{
	rs_mutex_lock(&domain->lock);
}

static inline void rs_domain_unlock(struct rs_domain *domain)
{
	rs_mutex_unlock(&domain->lock);
}

#endif
