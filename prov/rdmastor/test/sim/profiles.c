/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The limits and quirks of the devices that the fabric can pretend to be. Those
 * of hardware are read from the drivers in Linux and rdma-core. What a card's
 * firmware decides, such as the number of queue pairs, is a guess.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "sim/core.h"

#define GIB (UINT64_C(1) << 30)
#define WINDOWS (IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B)

static const struct sim_device soft_roce = {
	.name = "rxe0",
	.attr = {
		.max_mr_size = UINT64_MAX,
		.page_size_cap = 0xfffff000,
		.max_qp = 1048560,
		.max_qp_wr = 1048576,
		.device_cap_flags = WINDOWS | IBV_DEVICE_SRQ_RESIZE |
				    IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS,
		.max_sge = 32,
		.max_sge_rd = 32,
		.max_cq = 1048576,
		.max_cqe = 32767,
		.max_mr = 524287,
		.max_pd = 1048576,
		.max_qp_rd_atom = 128,
		.max_qp_init_rd_atom = 128,
		.max_mw = 524287,
		.max_srq = 917503,
		.max_srq_wr = 1048576,
		.max_srq_sge = 27,
		.max_pkeys = 64,
		.phys_port_cnt = 1,
	},
	.max_inline = 512,
	.max_message = 2 * GIB,
	.max_window_size = UINT64_MAX,
	.bound_mr_error = EINVAL,
	.swallows_buffers = true,
	.ignores_window_end = true,
	.omits_invalidate_flag = true,
	.retries_for_ever = true,
};

/* What the hardware profiles have in common. */
static struct sim_device hardware(const char *name, uint32_t max_inline,
				  int max_sge, int max_reads)
{
	struct sim_device device = {
		.name = name,
		.attr = soft_roce.attr,
		.max_inline = max_inline,
		.max_message = GIB,
		.max_window_size = UINT64_MAX,
		.bound_mr_error = EBUSY,
		.purges_completions = true,
		.misreads_empty_pieces = true,
	};

	device.attr.device_cap_flags &= ~(unsigned int)IBV_DEVICE_SRQ_RESIZE;
	device.attr.max_qp_wr = 32768;
	device.attr.max_srq_wr = 32767;
	device.attr.max_cqe = 1048575;
	device.attr.max_sge = max_sge;
	device.attr.max_sge_rd = max_sge;
	device.attr.max_srq_sge = max_sge;
	device.attr.max_qp_rd_atom = max_reads;
	device.attr.max_qp_init_rd_atom = max_reads;
	return device;
}

struct sim_device *sim_use_device(enum sim_profile profile)
{
	struct sim_device *device = &sim.device;

	sim_require(!sim.counts.contexts, "the device is in use");
	switch (profile) {
	case SIM_SOFT_ROCE:
		*device = soft_roce;
		break;
	case SIM_MLX5:
		/* As in rdma-core 39.0. */
		*device = hardware("mlx5_0", 828, 30, 16);
		device->attr.max_mr = 1 << 24;
		device->max_window_size = 2 * GIB;
		device->corrupts_wrapped_binds = true;
		device->caches_mr_keys = true;
		device->has_rereg = true;
		device->ignores_bind_right = true;
		break;
	case SIM_IRDMA:
		/* An E810. Later generations have shared receive queues. */
		*device = hardware("irdma0", 101, 13, 127);
		device->attr.device_cap_flags &=
			~(unsigned int)IBV_DEVICE_MEM_WINDOW_TYPE_2B;
		device->attr.max_qp_init_rd_atom = 255;
		device->attr.max_qp_wr = 4063;
		device->attr.max_srq = 0;
		device->attr.max_srq_wr = 0;
		device->attr.max_srq_sge = 0;
		device->own_refusal = IBV_WC_LOC_PROT_ERR;
		device->has_rereg = true;
		break;
	case SIM_BNXT_RE:
		/* As in rdma-core 44. Later versions lack only windows. */
		*device = hardware("bnxt_re0", 96, 6, 126);
		device->lacks_window_calls = true;
		device->lacks_invalidating_send = true;
		device->lacks_cq_resize = true;
		device->mishandles_cq_resize = true;
		device->refuses_without_errno = true;
		break;
	case SIM_NO_DEVICE:
		*device = (struct sim_device){ 0 };
		break;
	}
	return device;
}

const struct sim_device *sim_device(void)
{
	return &sim.device;
}

struct sim_device *sim_change_device(void)
{
	return &sim.device;
}

enum sim_profile sim_chosen_profile(enum sim_profile otherwise)
{
	static const char *const names[SIM_NO_DEVICE] = {
		[SIM_SOFT_ROCE] = "rxe",
		[SIM_MLX5] = "mlx5",
		[SIM_IRDMA] = "irdma",
		[SIM_BNXT_RE] = "bnxt_re",
	};
	const char *name = getenv("RS_TEST_DEVICE");

	if (!name || !*name)
		return otherwise;
	for (enum sim_profile profile = 0; profile < SIM_NO_DEVICE; profile++)
		if (!strcmp(name, names[profile]))
			return profile;
	sim_fail("RS_TEST_DEVICE=%s is not rxe, mlx5, irdma or bnxt_re", name);
}
