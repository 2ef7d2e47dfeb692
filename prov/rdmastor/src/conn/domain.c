/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/domain.h"

#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"
#include "hw/topology.h"

bool rs_domain_suits(const struct rs_options *options, const char *device_name,
		     const struct rs_device_limits *limits)
{
	unsigned int depth = rs_send_depth(options);

	if (!limits->read_depth) {
		rs_alert("%s lacks RDMA READ: use another device\n",
			 device_name);
		return false;
	}
	if (!rs_srq_can_share(options, limits) &&
	    options->rx_window > limits->send_depth) {
		rs_alert(
			"FI_RDMASTOR_RX_WINDOW needs a receive queue of %u, and %s allows %u: lower it\n",
			options->rx_window, device_name, limits->send_depth);
		return false;
	}
	if (depth > limits->send_depth) {
		rs_alert(
			"FI_RDMASTOR_PEER_CREDITS and FI_RDMASTOR_CONN_SENDS need a send queue of %u, and %s allows %u: lower them\n",
			depth, device_name, limits->send_depth);
		return false;
	}
	return true;
}

static int start_service(struct rs_domain *domain)
{
	int err = rs_thread_start(&domain->service, rs_service_run, domain);
	cpu_set_t cpus;

	if (err)
		return err;
	if (rs_topology_near_cpus(&domain->device.locality, &cpus))
		rs_thread_set_affinity(domain->service, &cpus);
	err = rs_thread_watch(domain->service, rs_device_fd(&domain->device),
			      &domain->has_input);
	if (err)
		rs_thread_stop(domain->service);
	return err;
}

/* The service thread may wait long for the lock, so the first is taken here. */
static void open_snapshot(struct rs_domain *domain)
{
	rs_snapshot_open(&domain->snapshot);
	if (domain->snapshot.fd < 0)
		return;
	rs_domain_lock(domain);
	rs_domain_dump(domain, rs_now());
	rs_domain_unlock(domain);
	rs_snapshot_publish(&domain->snapshot);
}

static int open_on_device(struct rs_domain *domain, const union rs_addr *addr)
{
	int err;

	if (rs_is_iwarp(domain->device.verbs->device)) {
		rs_alert(RS_IWARP_REFUSAL, rs_device_name(&domain->device));
		return -EINVAL;
	}
	if (!rs_domain_suits(&domain->options, rs_device_name(&domain->device),
			     &domain->device.limits))
		return -EINVAL;
	if (!rs_srq_can_share(&domain->options, &domain->device.limits))
		rs_info("no shared receive queue: each connection has its own\n");
	err = rs_pools_open(&domain->pools, &domain->device, &domain->options,
			    rs_domain_shared_mutex(domain), addr);
	if (err)
		return err;
	open_snapshot(domain);
	err = start_service(domain);
	if (err) {
		rs_snapshot_close(&domain->snapshot);
		rs_pools_close(&domain->pools);
	}
	return err;
}

int rs_domain_open(struct rs_domain *domain, const char *device_name,
		   const union rs_addr *addr)
{
	int err = rs_options_load(&domain->options);

	if (err)
		return err;
	err = rs_device_open(&domain->device, device_name);
	if (err) {
		rs_alert(
			"cannot open RDMA device %s (%s): check \"ibv_devinfo\", \"ulimit -n\" and access to /dev/infiniband\n",
			device_name, strerror(-err));
		return err;
	}
	rs_list_init(&domain->workers);
	err = open_on_device(domain, addr);
	if (err)
		rs_device_close(&domain->device);
	return err;
}

void rs_domain_close(struct rs_domain *domain)
{
	rs_domain_lock(domain);
	if (!domain->device_gone)
		rs_thread_unwatch(domain->service,
				  rs_device_fd(&domain->device));
	domain->device_gone = true;
	rs_domain_unlock(domain);
	rs_thread_stop(domain->service);
	rs_snapshot_close(&domain->snapshot);
	rs_pools_close(&domain->pools);
	rs_device_close(&domain->device);
}
