/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Where hardware is stricter than Soft-RoCE; see docs/devices.md. */
#include <string.h>

#include "api/sizes.h"
#include "bed/rma.h"
#include "hw/queues.h"
#include "sim/sim.h"
#include "sim/subnet.h"

#define FEW_READS 2

static void expect_keys_to_be_windows(void)
{
	struct bed_node *node = bed_open_rma();

	bed_register(node, bed_zeros(100), 100, FI_REMOTE_READ);
	cr_expect_eq(bed_counters(node).window_grants, 1);
}

BED_TEST(devices, windows_work_on_a_port_that_requires_global_routes, 1)
{
	sim_use_device(SIM_MLX5);
	sim_use_infiniband()->requires_grh = true;
	expect_keys_to_be_windows();
}

BED_TEST(devices, windows_work_where_the_first_partition_is_limited, 1)
{
	sim_use_device(SIM_MLX5);
	sim_use_infiniband()->is_partitioned = true;
	expect_keys_to_be_windows();
}

BED_TEST(devices, a_port_with_only_limited_partitions_gives_regions, 1)
{
	struct bed_node *node;

	sim_use_device(SIM_MLX5);
	sim_use_infiniband()->pkey = 1;
	node = bed_open_rma();
	bed_register(node, bed_zeros(100), 100, FI_REMOTE_READ);
	cr_expect_eq(bed_counters(node).region_grants, 1);
}

BED_TEST(devices, windows_pass_their_test_whatever_a_refusal_is_called, 1)
{
	sim_use_device(SIM_IRDMA);
	expect_keys_to_be_windows();
}

BED_TEST(devices, a_receiver_that_cannot_invalidate_takes_a_type_2_key, 4)
{
	struct sim_device *device = sim_use_device(SIM_MLX5);
	struct bed_node *sender, *receiver;

	bed_set("WINDOW_TYPE", "2");
	sender = bed_open_rma();
	device->lacks_window_calls = true;
	device->lacks_invalidating_send = true;
	receiver = bed_open_rma();

	bed_transfer(sender, receiver, LARGE);
	cr_expect_eq(bed_counters(sender).window_grants, 1);
	cr_expect_eq(bed_counters(sender).remote_invalidations, 0);
}

BED_TEST(devices, no_access_is_refused_on_mlx5_which_would_log_it, 1)
{
	sim_use_device(SIM_MLX5);
	expect_keys_to_be_windows();
	cr_expect_eq(sim_counts().loopback_errors, 0);
}

BED_TEST(devices, fork_is_made_safe_where_the_kernel_does_not_copy, 1)
{
	sim_change_device()->lacks_copy_on_fork = true;
	bed_open();
	cr_expect_eq(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
}

BED_TEST(devices, bnxt_re_serves_a_crowd_though_it_cannot_be_trusted_to_resize,
	 1)
{
	struct bed_node *server;

	sim_use_device(SIM_BNXT_RE)->lacks_cq_resize = false;
	server = bed_open();
	for (int i = 0; i < 24; i++)
		bed_transfer(bed_open(), server, 8);
}

static void check_read_depths(void *arg, struct ibv_qp *from, struct ibv_qp *to,
			      void *payload, size_t *len)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	BED_MUST(ibv_query_qp(from, &attr, 0, &init));
	cr_assert_eq(attr.max_rd_atomic, FEW_READS);
	cr_assert_eq(attr.max_dest_rd_atomic, FEW_READS);
}

/* The seed picks which limit is low, and which end connects. */
BED_TEST(devices, unequal_devices_agree_on_the_fewest_reads, 8)
{
	struct ibv_device_attr *attr = &sim_use_device(SIM_MLX5)->attr;
	int *limit = sim_seed() & 2 ? &attr->max_qp_rd_atom :
				      &attr->max_qp_init_rd_atom;
	int usual = *limit;
	struct bed_node *nodes[2];

	*limit = FEW_READS;
	nodes[sim_seed() % 2] = bed_open();
	*limit = usual;
	nodes[1 - sim_seed() % 2] = bed_open();

	sim_tap_sends(check_read_depths, NULL);
	bed_transfer(nodes[0], nodes[1], 4 * MIB);
	bed_transfer(nodes[1], nodes[0], 4 * MIB);
}

BED_TEST(devices, a_completion_queue_holds_all_that_is_reserved, 1)
{
	struct rs_device device = { 0 };
	struct rs_queues queues = { 0 };

	sim_use_device(SIM_MLX5)->overstates_cq_size = true;
	BED_MUST(rs_device_open(&device, sim_device()->name));
	BED_MUST(rs_queues_open(&queues, &device, 0, 1, NULL));
	for (size_t reserved = 100; reserved < 5000; reserved += 100) {
		BED_MUST(rs_queues_reserve(&queues, 100));
		cr_assert_geq(sim_cq_room(queues.cq), reserved);
	}
	rs_queues_close(&queues);
	rs_device_close(&device);
}

static void expect_iwarp_to_be_named(void)
{
	const char *log = bed_captured_stderr();

	cr_expect(strstr(log, "irdma0 is an iWARP device"), "%s", log);
}

static void expect_no_info(const char *host, uint64_t flags)
{
	struct fi_info *hints = bed_hints(), *info;

	free(hints->fabric_attr->prov_name);
	hints->fabric_attr->prov_name = strdup("rdmastor");
	bed_capture_stderr();
	cr_expect_eq(bed_getinfo(host, NULL, flags, hints, &info), -FI_ENODATA);
	expect_iwarp_to_be_named();
	fi_freeinfo(hints);
}

BED_TEST(devices, iwarp_is_not_offered_and_is_named_as_the_cause, 1)
{
	sim_use_device(SIM_IRDMA)->is_iwarp = true;
	expect_no_info(NULL, 0);
	expect_no_info(SIM_ADDR, 0);
	expect_no_info(SIM_ADDR, FI_SOURCE);
}

BED_TEST(devices, no_domain_opens_on_iwarp, 1)
{
	struct sim_device *device = sim_use_device(SIM_IRDMA);
	struct bed_node *node = bed_open();
	struct fid_domain *domain;

	device->is_iwarp = true;
	bed_capture_stderr();
	cr_assert_eq(fi_domain(node->fabric, node->info, &domain, NULL),
		     -FI_EINVAL);
	expect_iwarp_to_be_named();
}
