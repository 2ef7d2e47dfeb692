/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Where the kernel has really put pages and threads. two-sockets.test starts
 * this with one CPU on each of two nodes, and RXE_ADDR on the second's device.
 */
#include <glob.h>
#include <linux/mempolicy.h>
#include <netdb.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "bed/rma.h"
#include "mr/buffers.h"

#define FAR 0
#define NEAR 1

static void run_on(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	cr_assert(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

static int node_of_a_pool_page(void)
{
	struct bed_node *node = bed_open_rma();
	void *page;
	int found;

	BED_MUST(bed_pools(node)->alloc_pages(node->domain, &page, 1));
	bed_fill(page, PAGE, 1);
	cr_assert(!syscall(SYS_get_mempolicy, &found, NULL, 0, page,
			   MPOL_F_NODE | MPOL_F_ADDR));
	return found;
}

/* Of the mappings that prefer the device's node. */
static size_t preferring_bytes_on(int node)
{
	FILE *maps = fopen("/proc/self/numa_maps", "r");
	const char field[] = { ' ', 'N', (char)('0' + node), '=', '\0' };
	size_t pages = 0;
	char line[1024];

	cr_assert(maps);
	while (fgets(line, sizeof(line), maps)) {
		const char *count = strstr(line, field);

		if (count && strstr(line, " prefer") && strstr(line, ":1 "))
			pages += strtoul(count + strlen(field), NULL, 10);
	}
	fclose(maps);
	return pages * PAGE;
}

static pid_t thread_if_named(const char *comm_path, const char *name)
{
	FILE *comm = fopen(comm_path, "r");
	char line[32];
	bool matches = comm && fgets(line, sizeof(line), comm) &&
		       !strcmp(line, name);

	if (comm)
		fclose(comm);
	return matches ? (pid_t)strtol(comm_path + strlen("/proc/self/task/"),
				       NULL, 10) :
			 0;
}

/* Zero until the thread has named itself. */
static pid_t service_thread(void)
{
	pid_t thread = 0;
	glob_t all;

	cr_assert(!glob("/proc/self/task/*/comm", 0, NULL, &all));
	for (size_t i = 0; !thread && i < all.gl_pathc; i++)
		thread = thread_if_named(all.gl_pathv[i], "rdmastor\n");
	globfree(&all);
	return thread;
}

static void expect_service_only_on(int cpu)
{
	cpu_set_t cpus;

	bed_open();
	BED_UNTIL(service_thread());
	cr_assert(!sched_getaffinity(service_thread(), sizeof(cpus), &cpus));
	cr_expect(CPU_COUNT(&cpus) == 1 && CPU_ISSET(cpu, &cpus));
}

BED_TEST(numa, buffers_and_pages_are_near_the_device_and_not_the_caller, 1)
{
	struct bed_node *first, *second;

	run_on(FAR);
	first = bed_open();
	second = bed_open();
	bed_transfer(first, second, 40 * KIB);
	cr_expect_geq(preferring_bytes_on(NEAR),
		      2 * RS_MIN_RX_CREDITS * RS_BUF_SIZE);
	cr_expect_eq(preferring_bytes_on(FAR), 0);
	cr_expect_eq(node_of_a_pool_page(), NEAR);
}

BED_TEST(numa, the_users_memory_policy_stands, 1)
{
	const unsigned long nodes = 1UL << FAR;

	run_on(NEAR);
	cr_assert(!syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, 64));
	cr_expect_eq(node_of_a_pool_page(), FAR);
}

BED_TEST(numa, the_thread_of_an_unbound_process_is_near_the_device, 1)
{
	expect_service_only_on(NEAR);
}

BED_TEST(numa, the_thread_stays_within_a_binding_far_from_the_device, 1)
{
	run_on(FAR);
	expect_service_only_on(FAR);
}

/* Returns whether they are on different devices. */
static bool connect_the_first_choices(uint32_t addr_format)
{
	struct bed_node *nodes[2];

	for (int cpu = 0; cpu < 2; cpu++) {
		struct fi_info *hints = bed_hints(), *info;
		char host[NI_MAXHOST];

		run_on(cpu);
		hints->addr_format = addr_format;
		BED_MUST(bed_getinfo(NULL, NULL, 0, hints, &info));
		cr_assert(!getnameinfo(info->src_addr, info->src_addrlen, host,
				       sizeof(host), NULL, 0, NI_NUMERICHOST));
		nodes[cpu] = bed_open(.hints = hints, .host = host);
		fi_freeinfo(info);
	}
	bed_transfer(nodes[0], nodes[1], 64 * KIB);
	bed_transfer(nodes[1], nodes[0], 64);
	return strcmp(nodes[0]->info->domain_attr->name,
		      nodes[1]->info->domain_attr->name) != 0;
}

BED_TEST(numa, the_sockets_reach_each_other_from_their_own_devices, 1)
{
	cr_expect(connect_the_first_choices(FI_SOCKADDR_IN));
}

BED_TEST(numa, over_ipv6_they_share_a_device, 1)
{
	cr_expect_not(connect_the_first_choices(FI_SOCKADDR_IN6));
}
