/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "locality/machine.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <hwloc/glibc-sched.h>
#include <infiniband/verbs.h>

#include "base/thread.h"

struct machine machine;
static char root[] = "/tmp/rdmastor-machine-XXXXXX";

int __real_hwloc_topology_load(hwloc_topology_t topology);

int __wrap_hwloc_topology_load(hwloc_topology_t topology)
{
	machine.loads++;
	return machine.fails_to_load ? -1 :
				       __real_hwloc_topology_load(topology);
}

pid_t __wrap_getpid(void)
{
	return machine.pid;
}

int __wrap_sched_getaffinity(pid_t thread, size_t size, cpu_set_t *cpus)
{
	const char *list = !thread && machine.thread_cpus ?
				   machine.thread_cpus :
				   machine.process_cpus;
	hwloc_cpuset_t set;

	if (!list)
		return -1;
	set = hwloc_bitmap_alloc();
	cr_assert(!hwloc_bitmap_list_sscanf(set, list));
	hwloc_cpuset_to_glibc_sched_affinity(NULL, set, cpus, size);
	hwloc_bitmap_free(set);
	return 0;
}

void __wrap_rs_thread_set_affinity(struct rs_thread *thread,
				   const cpu_set_t *cpus)
{
	hwloc_cpuset_t set = hwloc_bitmap_alloc();

	hwloc_cpuset_from_glibc_sched_affinity(NULL, set, cpus, sizeof(*cpus));
	hwloc_bitmap_list_snprintf(machine.service_cpus,
				   sizeof(machine.service_cpus), set);
	hwloc_bitmap_free(set);
}

int __wrap_hwloc_get_membind(hwloc_topology_t topology, hwloc_bitmap_t set,
			     hwloc_membind_policy_t *policy, int flags)
{
	*policy = machine.policy;
	return 0;
}

int __wrap_hwloc_set_area_membind(hwloc_topology_t topology, const void *addr,
				  size_t len, hwloc_const_bitmap_t set,
				  hwloc_membind_policy_t policy, int flags)
{
	int node = hwloc_bitmap_first(set);

	cr_assert(flags == HWLOC_MEMBIND_BYNODESET, "it is no mere preference");
	cr_assert(hwloc_bitmap_weight(set) == 1 && node < 2);
	if (machine.refuses_placement)
		return -1;
	machine.placed_bytes[node] += len;
	machine.placed = addr;
	return 0;
}

void machine_start(void)
{
	/* The tests may themselves have been started by one of these. */
	static const char *const inherited[] = {
		"HWLOC_XMLFILE",      "HWLOC_SYNTHETIC",
		"SLURM_LOCALID",      "OMPI_COMM_WORLD_LOCAL_RANK",
		"MPI_LOCALRANKID",    "PALS_LOCAL_RANKID",
		"FLUX_TASK_LOCAL_ID",
	};

	for (size_t i = 0; i < sizeof(inherited) / sizeof(*inherited); i++)
		unsetenv(inherited[i]);
	machine = (struct machine){ .process_cpus = "0-15",
				    .pid = 1000,
				    .policy = HWLOC_MEMBIND_FIRSTTOUCH };
	cr_assert(mkdtemp(root));
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *where)
{
	return remove(path);
}

void machine_stop(void)
{
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct path {
	char text[IBV_SYSFS_PATH_MAX];
};

/* Makes the folder, and those above it. */
static struct path path_in(const char *folder, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s/%s", root, folder, name);
	for (char *at = path.text + strlen(root); (at = strchr(at + 1, '/'));) {
		*at = '\0';
		mkdir(path.text, 0700);
		*at = '/';
	}
	return path;
}

void machine_describe(const char *description)
{
	setenv("HWLOC_SYNTHETIC", description, 1);
}

void machine_describe_in_xml(const char *first, const char *second)
{
	const char *const devices[] = { first, second };
	const struct path path = path_in(".", "machine.xml");
	FILE *file = fopen(path.text, "w");
	hwloc_topology_t topology;
	const char *rest;
	char *xml;
	int len;

	cr_assert(file && !hwloc_topology_init(&topology));
	cr_assert(!hwloc_topology_set_synthetic(topology, TWO_SOCKETS));
	cr_assert(!__real_hwloc_topology_load(topology));
	cr_assert(!hwloc_topology_export_xmlbuffer(topology, &xml, &len, 0));
	rest = xml;
	for (size_t i = 0; i < 2; i++) {
		const char *inside =
			strchr(strstr(rest, "type=\"Package\""), '>') + 1;

		fprintf(file,
			"%.*s<object type=\"OSDev\" name=\"%s\" osdev_type=\"%d\"/>",
			(int)(inside - rest), rest, devices[i],
			HWLOC_OBJ_OSDEV_OPENFABRICS);
		rest = inside;
	}
	fputs(rest, file);
	cr_assert(!fclose(file));
	hwloc_free_xmlbuffer(topology, xml);
	hwloc_topology_destroy(topology);
	setenv("HWLOC_XMLFILE", path.text, 1);
}

void machine_fit_device(const char *path_below_devices, const char *driver)
{
	const struct path own = path_in("infiniband", "");
	const struct path device = path_in("infiniband", "device");
	struct ibv_device **list = ibv_get_device_list(NULL);

	mkdir(path_in("drivers", driver).text, 0700);
	symlink(path_in("drivers", driver).text,
		path_in(path_below_devices, "driver").text);
	unlink(device.text);
	cr_assert(!symlink(path_in(path_below_devices, "").text, device.text));
	memcpy(list[0]->ibdev_path, own.text, sizeof(own.text));
	ibv_free_device_list(list);
}

void machine_set_node(const char *path_below_devices, const char *node)
{
	FILE *file = fopen(path_in(path_below_devices, "numa_node").text, "w");

	cr_assert(file);
	fprintf(file, "%s\n", node);
	cr_assert(!fclose(file));
}
