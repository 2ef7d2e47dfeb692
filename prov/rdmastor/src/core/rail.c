/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "core/rail.h"

#include <string.h>

#include "base/log.h"
#include "core/transport.h"

bool rs_rail_suits(const struct rs_options *options, const char *device_name,
		   const struct rs_device_limits *limits)
{
	bool binds = options->window_type >= 2 && limits->has_type_2;
	unsigned int depth = options->conn_sends + options->peer_credits +
			     (binds ? RS_CONN_BINDS : 0);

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

static int open_device(struct rs_rail *rail, const struct rs_options *options,
		       struct rs_mutex *shared)
{
	int err = rs_device_open(&rail->device, rail->port.device);

	if (err) {
		rs_alert(
			"cannot open RDMA device %s (%s): check \"ibv_devinfo\", \"ulimit -n\" and access to /dev/infiniband\n",
			rail->port.device, strerror(-err));
		return err;
	}
	err = check_device(&rail->device, options);
	if (!err)
		err = rs_pools_open(&rail->pools, &rail->device, options,
				    shared, &rail->port.addr);
	if (err)
		rs_device_close(&rail->device);
	else
		rs_rail_query(rail);
	return err;
}

int rs_rail_open(struct rs_rail *rail, const struct rs_options *options,
		 struct rs_mutex *shared)
{
	int err = options->shm && !strcmp(rail->port.device, RS_SHM_DOMAIN) ?
			  rs_pools_open(&rail->pools, NULL, options, shared,
					&rail->port.addr) :
			  open_device(rail, options, shared);

	rail->is_open = !err;
	return err;
}

void rs_rail_close(struct rs_rail *rail)
{
	if (!rail->is_open)
		return;
	rail->is_open = false;
	rs_pools_close(&rail->pools);
	if (rs_rail_has_device(rail))
		rs_device_close(&rail->device);
}

void rs_rail_query(struct rs_rail *rail)
{
	rail->is_down =
		rail->port.number &&
		rs_device_port(&rail->device, rail->port.number).is_inactive;
}
