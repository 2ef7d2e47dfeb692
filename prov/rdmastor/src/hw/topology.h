/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The machine's sockets, cores and NUMA nodes, from hwloc. They are loaded on
 * first use, and kept for the life of the process. No call fails: where the
 * topology is unknown, everything is equally near.
 */
#ifndef RS_HW_TOPOLOGY_H
#define RS_HW_TOPOLOGY_H

#include <sched.h>

#include "hw/locality.h"

/*
 * How near a device is to the calling thread: the depth of the smallest hwloc
 * object that holds both it and one of the thread's CPUs. Higher is nearer.
 */
int rs_topology_nearness(const struct rs_locality *locality);

/*
 * Whether the process is bound to only part of a NUMA node. If so, @index is
 * its position among bindings of that size, and can stand in for a local rank.
 */
bool rs_topology_own_cores(unsigned int *index);

/* Those of the process's CPUs that are nearest to a device, if known. */
bool rs_topology_near_cpus(const struct rs_locality *locality, cpu_set_t *cpus);

/*
 * The NUMA node for a device's buffers. RS_NO_NODE if any will do, or if the
 * user has set a memory policy.
 */
int rs_topology_near_node(const struct rs_locality *locality);

/* Untouched @pages will come from @node, for as long as that has room. */
void rs_topology_prefer_node(int node, void *pages, size_t bytes);

#endif
