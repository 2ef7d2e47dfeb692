/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bed/bed.h"
#include "progress/gauge.h"
#include "sim/sim.h"

size_t gauge_wakeups(void)
{
	return sim_counts().worker_runs;
}

void gauge_run_short(bool is_short)
{
	sim_set_memory_available(is_short ? GAUGE_RESERVE : SIZE_MAX);
}
