/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "progress/link.h"
#include "progress/rig.h"
#include "sim/sim.h"

void link_set(bool up)
{
	sim_set_port(up);
}

void link_remove_device(void)
{
	sim_fail_device();
}

static void fail_cq(struct bed_node *node)
{
	sim_fail_queue(node->verbs, IBV_EVENT_CQ_ERR);
}

BED_TEST(links, a_cq_error_ends_everything, 12)
{
	link_expect_fatal(fail_cq);
}

static void fail_srq(struct bed_node *node)
{
	sim_fail_queue(node->verbs, IBV_EVENT_SRQ_ERR);
}

BED_TEST(links, an_srq_error_ends_everything, 12)
{
	world_use_soft_roce();
	link_expect_fatal(fail_srq);
}
