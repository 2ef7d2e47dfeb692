/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "core/rail.h"

#include <string.h>

#include "base/log.h"

bool rs_rail_suits(const struct rs_options *options, const char *device_name,
		   const struct rs_device_limits *limits)
{
	unsigned int depth = rs_send_depth(options);

	if (!limits->read_depth) {
		rs_alert("%s lacks RDMA READ: use another device\n",
			 device_name);
		return false;
	}
	if (!rs_uses_srq(options, limits) &&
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

static int check_device(const struct rs_device *device,
			const struct rs_options *options)
{
	if (rs_device_is_iwarp(device)) {
		rs_alert(RS_IWARP_REFUSAL, rs_device_name(device));
		return -EINVAL;
	}
	if (!rs_rail_suits(options, rs_device_name(device), &device->limits))
		return -EINVAL;
	if (!rs_uses_srq(options, &device->limits))
		rs_info("no shared receive queue: each connection has its own\n");
	return 0;
}

int rs_rail_open(struct rs_rail *rail, const char *device_name,
		 const union rs_addr *addr, const struct rs_options *options,
		 struct rs_mutex *shared)
{
	int err;

	if (options->shm && !strcmp(device_name, RS_SHM_DOMAIN))
		return rs_pools_open(&rail->pools, NULL, options, shared, addr);
	err = rs_device_open(&rail->device, device_name);
	if (err) {
		rs_alert(
			"cannot open RDMA device %s (%s): check \"ibv_devinfo\", \"ulimit -n\" and access to /dev/infiniband\n",
			device_name, strerror(-err));
		return err;
	}
	err = check_device(&rail->device, options);
	if (!err)
		err = rs_pools_open(&rail->pools, &rail->device, options,
				    shared, addr);
	if (err)
		rs_device_close(&rail->device);
	return err;
}

void rs_rail_close(struct rs_rail *rail)
{
	rs_pools_close(&rail->pools);
	if (rs_rail_has_device(rail))
		rs_device_close(&rail->device);
}
