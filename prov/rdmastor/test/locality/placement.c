/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What an fi_info says of its device's place, and what a domain puts there. */
#include "bed/rma.h"
#include "locality/machine.h"
#include "sim/sim.h"

#define FUNCTION "pci0001:ae/0001:ae:00.0/0001:af:1f.3"

TestSuite(placement, .init = machine_start, .fini = machine_stop);

static void fit_on_node(const char *node)
{
	machine.placed_bytes[1] = 0;
	machine_describe(TWO_SOCKETS);
	machine_fit_device(FUNCTION, "mlx5_core");
	machine_set_node(FUNCTION, node);
}

static void exchange(void)
{
	struct bed_node *first = bed_open(), *second = bed_open();

	bed_transfer(first, second, 40 * KIB);
}

static void expect_pci_function(const struct fi_info *info)
{
	const struct fi_bus_attr *bus = info->nic->bus_attr;

	cr_assert_eq(bus->bus_type, FI_BUS_PCI);
	cr_expect_eq(bus->attr.pci.domain_id, 1);
	cr_expect_eq(bus->attr.pci.bus_id, 0xaf);
	cr_expect_eq(bus->attr.pci.device_id, 0x1f);
	cr_expect_eq(bus->attr.pci.function_id, 3);
}

static void expect_printed(const struct fi_info *info, const char *text)
{
	cr_expect(strstr(fi_tostr(info, FI_TYPE_INFO), text), "no %s", text);
}

BED_TEST(placement, the_nic_has_its_pci_address_and_driver, 1)
{
	struct fi_info *info, *copy;

	fit_on_node("1");
	BED_MUST(bed_getinfo(NULL, NULL, 0, NULL, &info));
	copy = fi_dupinfo(info);
	fi_freeinfo(info);
	expect_pci_function(copy);
	cr_expect_str_eq(copy->nic->device_attr->driver, "mlx5_core");
	expect_printed(copy, " driver: mlx5_core\n");
	expect_printed(copy, " bus_type: FI_BUS_PCI\n");
	expect_printed(copy, " bus_id: 175\n");
	fi_freeinfo(copy);
	cr_expect_eq(machine.loads, 0, "one device needs no ordering");
}

BED_TEST(placement, a_short_buffer_cuts_the_description, 1)
{
	struct fid *nic;

	fit_on_node("1");
	nic = &bed_open()->info->nic->fid;
	for (size_t len = 1; len < 400; len += 19) {
		char *text = bed_zeros(len + 1);

		BED_MUST(nic->ops->tostr(nic, text, len));
		cr_assert_eq(strlen(text), len - 1);
	}
}

BED_TEST(placement, a_subfunction_is_where_its_function_is, 1)
{
	fit_on_node("1");
	machine_fit_device(FUNCTION "/mlx5_core.sf.2", "mlx5_core.sf");
	expect_pci_function(bed_open()->info);
	cr_expect_str_eq(machine.service_cpus, SOCKET_1);
}

BED_TEST(placement, a_pci_domain_that_does_not_fit_is_not_reported, 1)
{
	fit_on_node("1");
	machine_fit_device(FUNCTION "/pci10000:00/10000:01:00.0", "mlx5_core");
	cr_expect_eq(bed_open()->info->nic->bus_attr->bus_type, FI_BUS_UNKNOWN);
}

static void expect_nothing_placed(void)
{
	exchange();
	cr_expect_null(machine.placed);
	cr_expect_str_empty(machine.service_cpus);
}

BED_TEST(placement, a_device_on_no_bus_loads_no_topology, 1)
{
	machine_describe(TWO_SOCKETS);
	machine_fit_device("platform/soc/130000000.roce", "hns_roce");
	expect_printed(bed_open()->info, " bus_type: FI_BUS_UNKNOWN\n");
	expect_nothing_placed();
	cr_expect_eq(machine.loads, 0);
}

BED_TEST(placement, nor_does_one_on_no_node, 1)
{
	fit_on_node("-1");
	expect_nothing_placed();
	cr_expect_eq(machine.loads, 0);
}

BED_TEST(placement, a_topology_that_fails_to_load_stops_nothing, 1)
{
	fit_on_node("1");
	machine.fails_to_load = true;
	expect_nothing_placed();
	cr_expect_eq(machine.loads, 1);
}

BED_TEST(placement, every_buffer_is_on_the_devices_node, 1)
{
	struct sim_counts counts;

	fit_on_node("1");
	machine.process_cpus = SOCKET_0;
	exchange();
	counts = sim_counts();
	/* Each domain also pins a page of zeros, which is never written. */
	cr_expect_eq(machine.placed_bytes[1], counts.pinned_bytes - 2 * PAGE);
	cr_expect_eq(machine.placed_bytes[0], 0);
	cr_expect_eq(machine.loads, 1);
}

BED_TEST(placement, so_is_the_page_pool, 1)
{
	struct bed_node *node;
	size_t before;
	void *page;

	machine_describe_in_xml("other", sim_device()->name);
	node = bed_open_rma();
	before = machine.placed_bytes[1];
	BED_MUST(bed_pools(node)->alloc_pages(node->domain, &page, 1));
	cr_expect_eq(machine.placed, page);
	cr_expect_eq(machine.placed_bytes[1] - before, 512 * PAGE);
}

BED_TEST(placement, a_refusal_to_place_memory_stops_nothing, 1)
{
	fit_on_node("1");
	machine.refuses_placement = true;
	exchange();
}

BED_TEST(placement, the_users_memory_policy_stands, 1)
{
	fit_on_node("1");
	machine.policy = HWLOC_MEMBIND_BIND;
	exchange();
	machine.policy = HWLOC_MEMBIND_INTERLEAVE;
	exchange();
	cr_expect_null(machine.placed);
}

BED_TEST(placement, the_thread_takes_the_nearest_allowed_cpus, 1)
{
	static const struct {
		const char *process, *caller, *service;
	} cases[] = {
		{ "0-15", NULL, SOCKET_1 }, { "2-5", NULL, "4-5" },
		{ "6", NULL, "6" },	    { "1-2", NULL, "1-2" },
		{ "0-15", "0", SOCKET_1 },  { "0", "7", "7" },
	};

	fit_on_node("1");
	for (size_t i = 0; i < BED_COUNT(cases); i++) {
		machine.process_cpus = cases[i].process;
		machine.thread_cpus = cases[i].caller;
		bed_open();
		cr_expect_str_eq(machine.service_cpus, cases[i].service);
	}
}
