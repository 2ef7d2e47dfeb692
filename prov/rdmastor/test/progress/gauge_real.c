/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <sys/resource.h>

#include "progress/gauge.h"
#include "stale/host.h"

/* The involuntary ones tell only how busy the machine is. */
size_t gauge_wakeups(void)
{
	struct rusage usage;

	SYS(getrusage(RUSAGE_SELF, &usage));
	return (size_t)usage.ru_nvcsw;
}
