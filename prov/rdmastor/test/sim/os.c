/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Stands in for base/os.c. */
#include "sim/core.h"

uint64_t rs_now(void)
{
	return sim.now;
}

void rs_pause(void)
{
	sim_idle();
}

void rs_yield(void)
{
	sim_idle();
}

uint64_t rs_random(void)
{
	return sim_random_bits();
}

size_t rs_lock_limit(void)
{
	return sim.lock_limit;
}
