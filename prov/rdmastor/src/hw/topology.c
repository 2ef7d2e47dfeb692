/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "hw/topology.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <hwloc.h>

#include "base/log.h"

/* NULL if it could not be loaded. */
static hwloc_topology_t machine;

static void configure(hwloc_topology_t topology)
{
	static const hwloc_obj_type_t kept[] = { HWLOC_OBJ_PACKAGE,
						 HWLOC_OBJ_GROUP,
						 HWLOC_OBJ_CORE };

	hwloc_topology_set_all_types_filter(topology,
					    HWLOC_TYPE_FILTER_KEEP_NONE);
	for (size_t i = 0; i < RS_ARRAY_SIZE(kept); i++)
		hwloc_topology_set_type_filter(
			topology, kept[i], HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	/* With an XML file, keeping I/O devices costs no PCI scan. */
	if (getenv("HWLOC_XMLFILE"))
		hwloc_topology_set_io_types_filter(topology,
						   HWLOC_TYPE_FILTER_KEEP_ALL);
	/* The x86 backend would bind the calling thread to each CPU in turn. */
	hwloc_topology_set_components(
		topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
	/* A device may be on a node that our cgroup has no part of. */
	hwloc_topology_set_flags(topology,
				 HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
}

static void load(void)
{
	hwloc_topology_t topology;

	if (hwloc_topology_init(&topology))
		return;
	configure(topology);
	if (!hwloc_topology_load(topology)) {
		machine = topology;
		return;
	}
	rs_warn("hwloc cannot load the topology (%s): all devices count as equally near\n",
		strerror(errno));
	hwloc_topology_destroy(topology);
}

static bool loaded(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return machine;
}

/* Avoids loading hwloc on a machine of one node, or for a device with none. */
static bool placement_matters(const struct rs_locality *locality)
{
	if (getenv("HWLOC_XMLFILE"))
		return true;
	return locality->node != RS_NO_NODE &&
	       (getenv("HWLOC_SYNTHETIC") || rs_has_numa());
}

/* The object that a device hangs from. An XML file overrules the kernel. */
static hwloc_obj_t object_of(const struct rs_locality *locality)
{
	hwloc_obj_t obj = NULL;

	if (!placement_matters(locality) || !loaded())
		return NULL;
	while ((obj = hwloc_get_next_osdev(machine, obj)))
		if (obj->name && !strcmp(obj->name, locality->device))
			return hwloc_get_non_io_ancestor_obj(machine, obj);
	if (locality->node == RS_NO_NODE)
		return NULL;
	obj = hwloc_get_numanode_obj_by_os_index(machine,
						 (unsigned int)locality->node);
	return obj ? obj->parent : NULL;
}

/* The CPUs of a thread, or with 0 of the caller. Empty if unknown. */
static cpu_set_t binding_of(pid_t thread)
{
	cpu_set_t cpus;

	if (sched_getaffinity(thread, sizeof(cpus), &cpus))
		CPU_ZERO(&cpus);
	return cpus;
}

static cpu_set_t cpus_within(hwloc_const_cpuset_t obj, const cpu_set_t *cpus)
{
	cpu_set_t common;

	CPU_ZERO(&common);
	for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus) && hwloc_bitmap_isset(obj, cpu))
			CPU_SET(cpu, &common);
	return common;
}

static int count_within(hwloc_const_cpuset_t obj, const cpu_set_t *cpus)
{
	cpu_set_t common = cpus_within(obj, cpus);

	return CPU_COUNT(&common);
}

/* The smallest object that holds both @obj and one of @cpus. */
static hwloc_obj_t common_ancestor(hwloc_obj_t obj, const cpu_set_t *cpus)
{
	while (obj && !count_within(obj->cpuset, cpus))
		obj = obj->parent;
	return obj;
}

int rs_topology_nearness(const struct rs_locality *locality)
{
	cpu_set_t cpus = binding_of(0);
	hwloc_obj_t shared = common_ancestor(object_of(locality), &cpus);

	return shared ? shared->depth : 0;
}

static bool is_part_of_a_node(const cpu_set_t *cpus)
{
	hwloc_const_cpuset_t allowed =
		hwloc_topology_get_allowed_cpuset(machine);
	hwloc_obj_t node = NULL;

	while ((node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE,
						  node))) {
		if (count_within(node->cpuset, cpus) < CPU_COUNT(cpus))
			continue;
		for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (!CPU_ISSET(cpu, cpus) &&
			    hwloc_bitmap_isset(node->cpuset, cpu) &&
			    hwloc_bitmap_isset(allowed, cpu))
				return true;
	}
	return false;
}

bool rs_topology_own_cores(unsigned int *index)
{
	cpu_set_t cpus = binding_of(getpid());
	unsigned int first = 0, count = 0;
	hwloc_obj_t core = NULL;
	int depth;

	if (!loaded() || !is_part_of_a_node(&cpus))
		return false;
	depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
	while ((core = hwloc_get_next_obj_by_depth(machine, depth, core)))
		if (count_within(core->cpuset, &cpus) && !count++)
			first = core->logical_index;
	if (count)
		*index = first / count;
	return count;
}

/* The caller may be bound while the main thread is not, so use both. */
bool rs_topology_near_cpus(const struct rs_locality *locality, cpu_set_t *cpus)
{
	cpu_set_t allowed = binding_of(getpid()), own = binding_of(0);
	hwloc_obj_t shared;

	CPU_OR(&allowed, &allowed, &own);
	shared = common_ancestor(object_of(locality), &allowed);
	if (!shared)
		return false;
	*cpus = cpus_within(shared->cpuset, &allowed);
	return true;
}

static bool user_has_set_policy(void)
{
	hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
	hwloc_membind_policy_t policy;
	bool is_set = nodes &&
		      !hwloc_get_membind(machine, nodes, &policy,
					 HWLOC_MEMBIND_THREAD |
						 HWLOC_MEMBIND_BYNODESET) &&
		      (policy == HWLOC_MEMBIND_BIND ||
		       policy == HWLOC_MEMBIND_INTERLEAVE);

	hwloc_bitmap_free(nodes);
	return is_set;
}

int rs_topology_near_node(const struct rs_locality *locality)
{
	hwloc_obj_t home = object_of(locality);

	if (!home ||
	    hwloc_bitmap_isequal(home->nodeset,
				 hwloc_get_root_obj(machine)->nodeset) ||
	    user_has_set_policy())
		return RS_NO_NODE;
	/*
	 * Ordinary memory is numbered before HBM or CXL memory at the same
	 * place.
	 */
	return hwloc_bitmap_first(home->nodeset);
}

/* Without HWLOC_MEMBIND_STRICT, a binding is only a preference. */
void rs_topology_prefer_node(int node, void *pages, size_t bytes)
{
	hwloc_obj_t memory;

	if (node == RS_NO_NODE)
		return;
	memory = hwloc_get_numanode_obj_by_os_index(machine,
						    (unsigned int)node);
	if (memory)
		hwloc_set_area_membind(machine, pages, bytes, memory->nodeset,
				       HWLOC_MEMBIND_BIND,
				       HWLOC_MEMBIND_BYNODESET);
}
