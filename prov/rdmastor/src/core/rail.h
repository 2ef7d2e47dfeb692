/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A rail: one port, with an open device, its PD and its pools of registered
 * memory. A domain's own rail opens with it, and the others on first use.
 */
#ifndef RS_CORE_RAIL_H
#define RS_CORE_RAIL_H

#include "hw/rails.h"
#include "mr/pools.h"

struct rs_rail {
	struct rs_rail_port port;
	/* Its place among the domain's rails. */
	uint8_t index;
	/* These two change under the domain's lock. */
	bool is_open;
	bool is_down;
	struct rs_device device;
	struct rs_mr_pools pools;
	/* The device's descriptor for asynchronous events is readable. */
	bool has_input;
	/* The device has failed, or cannot be opened. */
	bool is_gone;
};

/* @rail has its port. @shared is as for rs_lock_init(). */
int rs_rail_open(struct rs_rail *rail, const struct rs_options *options,
		 struct rs_mutex *shared);
/* Harmless unless it is open. */
void rs_rail_close(struct rs_rail *rail);
/* Sets "is_down" by asking the device, unless the port's number is unknown. */
void rs_rail_query(struct rs_rail *rail);

/* The name of the domain that a node with no RDMA device offers. */
#define RS_SHM_DOMAIN "shm"

/* That domain's rail has none, and its pools only keep the table of keys. */
static inline bool rs_rail_has_device(const struct rs_rail *rail)
{
	return rail->pools.device;
}

static inline const char *rs_rail_name(const struct rs_rail *rail)
{
	return rail->port.device;
}

/* Part of every error that the lack of a device causes. */
#define RS_NO_DEVICE \
	"no RDMA device found: load its driver and install ibverbs-providers, or make a Soft-RoCE one with \"rdma link add\""

/* Whether a device can serve @options. Logs the cause and the remedy if not. */
bool rs_rail_suits(const struct rs_options *options, const char *device_name,
		   const struct rs_device_limits *limits);

static inline bool rs_uses_srq(const struct rs_options *options,
			       const struct rs_device_limits *limits)
{
	return options->srq && limits->srq_depth >= 2 * RS_MIN_RX_CREDITS;
}

#endif
