/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The machine's sockets, cores and NUMA nodes, from hwloc. They are loaded by
 * the first call that needs them, and kept for the life of the process. No call
 * fails: what is not known makes no difference.
 */
#ifndef RS_HW_TOPOLOGY_H
#define RS_HW_TOPOLOGY_H

#include <sched.h>

#include "hw/locality.h"

/*
 * How near @locality is to the CPUs of the calling thread: the depth of the
 * smallest part of the machine that holds it and one of them.
 */
int rs_topology_nearness(const struct rs_locality *locality);

/*
 * Whether the process is bound to some of a NUMA node's cores only. If so,
 * @index counts how many bindings of that size would come before it.
 */
bool rs_topology_own_cores(unsigned int *index);

/* Those of the process's CPUs that are nearest to @locality, if that is known.
 */
bool rs_topology_near_cpus(const struct rs_locality *locality, cpu_set_t *cpus);

/*
 * The node for the buffers of a device at @locality. RS_NO_NODE if any will do,
 * or if the user has set a memory policy.
 */
int rs_topology_near_node(const struct rs_locality *locality);

/* Untouched @pages will come from @node, for as long as that has room. */
void rs_topology_prefer_node(int node, void *pages, size_t bytes);

#endif
