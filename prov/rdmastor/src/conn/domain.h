/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A domain: one open device, its memory, and the service thread.
 *
 * One lock guards the domain and everything in it. Each call from the
 * application takes it once, and so does each run of the service thread.
 */
#ifndef RS_CONN_DOMAIN_H
#define RS_CONN_DOMAIN_H

#include <pthread.h>

#include "base/list.h"
#include "base/options.h"
#include "base/worker.h"
#include "mem/grant.h"

struct rs_domain {
	pthread_mutex_t lock;
	struct rs_options options;
	struct rs_device device;
	struct rs_mem mem;
	struct rs_worker *service;
	struct rs_list engines;
};

/* @domain is zeroed, and @addr is one of the device's. */
int rs_domain_open(struct rs_domain *domain, const char *device_name,
		   const union rs_addr *addr);
void rs_domain_close(struct rs_domain *domain);

/* Whether a device can serve @options. Logs the cause and the remedy if not. */
bool rs_domain_suits(const struct rs_options *options, const char *device_name,
		     const struct rs_device_limits *limits);

static inline void rs_domain_lock(struct rs_domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

static inline void rs_domain_unlock(struct rs_domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

#endif
