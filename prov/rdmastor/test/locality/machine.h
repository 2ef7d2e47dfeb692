/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A made-up machine and process, and what the provider has asked of them. */
#ifndef RS_LOCALITY_MACHINE_H
#define RS_LOCALITY_MACHINE_H

#include <hwloc.h>
#include <stdbool.h>

/* As on Linux, CPUs 8 to 15 are the second threads of cores 0 to 7. */
#define TWO_SOCKETS "pack:2 [numa] core:4 pu:2(indexes=2*8:1*2)"
#define SOCKET_0 "0-3,8-11"
#define SOCKET_1 "4-7,12-15"

struct machine {
	/* Lists of CPUs: of the first thread, and of the caller if another. */
	const char *process_cpus, *thread_cpus;
	pid_t pid;
	hwloc_membind_policy_t policy;
	bool fails_to_load, refuses_placement;

	unsigned int loads;
	/* Empty unless a service thread has been confined. */
	char service_cpus[64];
	size_t placed_bytes[2];
	/* The latest range to be placed. */
	const char *placed;
};

extern struct machine machine;

/* For a suite's set-up and tear-down. The process starts unbound. */
void machine_start(void);
void machine_stop(void);

/* In hwloc's synthetic notation. */
void machine_describe(const char *description);

/* TWO_SOCKETS as an XML file, which puts a device on each socket. */
void machine_describe_in_xml(const char *first, const char *second);

/* Gives the simulated device a folder in a made-up sysfs. */
void machine_fit_device(const char *path_below_devices, const char *driver);
/* Sets the numa_node file of a folder on that path. */
void machine_set_node(const char *path_below_devices, const char *node);

#endif
