/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Where a device sits in the machine. It is read from sysfs for that device
 * alone, since hwloc would scan every PCI bus, in every process of a job.
 */
#ifndef RS_HW_LOCALITY_H
#define RS_HW_LOCALITY_H

#include <infiniband/verbs.h>

#include "base/util.h"

#define RS_NO_NODE (-1)

struct rs_locality {
	char device[IBV_SYSFS_NAME_MAX];
	/* Empty if it is not known. */
	char driver[32];
	/* The kernel's number of the NUMA node, or RS_NO_NODE. */
	int node;
	bool on_pci;
	struct {
		uint16_t domain;
		uint8_t bus, slot, function;
	} pci;
};

/* A Soft-RoCE device sits where its network card does, if it has one. */
void rs_locality_find(struct rs_locality *locality, struct ibv_device *device);

/* Whether the machine has more than one NUMA node. */
bool rs_has_numa(void);

/*
 * Whether IPv4 on @interface takes packets from the host's other interfaces.
 * By default Linux drops them, and ARP between two ports of a host then fails.
 */
bool rs_interface_hears_own_host(const char *interface);

#endif
