/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* RS_TEST_DEVICE, and that each profile has the gaps of its device. */
#include <stdlib.h>

#include "sim/sim.h"
#include "verbs/rig.h"

static struct ibv_device_attr reported;
static struct ibv_pd *pd;

static void open_profile(const char *profile, const char *device)
{
	struct ibv_device **list;

	setenv("RS_TEST_DEVICE", profile, 1);
	sim_start(1);
	world_vary_device();
	list = ibv_get_device_list(NULL);
	cr_assert_str_eq(ibv_get_device_name(*list), device);
	pd = ibv_alloc_pd(ibv_open_device(*list));
	ibv_free_device_list(list);
	cr_assert(!ibv_query_device(pd->context, &reported));
}

static void close_profile(void)
{
	struct ibv_context *context = pd->context;

	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	sim_stop();
}

TestSuite(profiles, .fini = close_profile);

Test(profiles, mlx5_cannot_resize_a_shared_queue)
{
	open_profile("mlx5", "mlx5_0");
	cr_expect_not(reported.device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
}

Test(profiles, irdma_has_no_shared_queue)
{
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };

	open_profile("irdma", "irdma0");
	cr_expect_eq(reported.max_srq, 0);
	cr_expect_null(ibv_create_srq(pd, &srq));
}

Test(profiles, bnxt_re_reports_windows_and_refuses_them)
{
	open_profile("bnxt_re", "bnxt_re0");
	cr_expect_gt(reported.max_mw, 0);
	cr_expect(!ibv_alloc_mw(pd, IBV_MW_TYPE_2) && errno == EOPNOTSUPP);
}
