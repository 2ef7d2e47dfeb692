/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A device's driver, PCI address and NUMA node. They are read from sysfs for
 * that device alone: hwloc would scan every PCI bus, in every process.
 */
#ifndef RS_HW_LOCALITY_H
#define RS_HW_LOCALITY_H

#include <infiniband/verbs.h>
#include <rdma/fabric.h>

#include "base/util.h"

#define RS_NO_NODE (-1)

struct rs_locality {
	char device[IBV_SYSFS_NAME_MAX];
	/* Empty if it is not known. */
	char driver[32];
	/* The kernel's number of the NUMA node, or RS_NO_NODE. */
	int node;
	struct fi_bus_attr bus;
};

/* A Soft-RoCE device takes the locality of its network card, if it has one. */
void rs_locality_find(struct rs_locality *locality, struct ibv_device *device);

/* Whether the machine has more than one NUMA node. */
bool rs_has_numa(void);

/*
 * Whether @interface accepts IPv4 packets from the host's other interfaces. By
 * default Linux drops them, so ARP between two ports of one host fails.
 */
bool rs_interface_hears_own_host(const char *interface);

#endif
