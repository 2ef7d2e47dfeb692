/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "progress/gauge.h"
#include "sim/sim.h"

size_t gauge_wakeups(void)
{
	return sim_counts().worker_runs;
}
