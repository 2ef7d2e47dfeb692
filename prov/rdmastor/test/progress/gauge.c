/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "progress/gauge.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bed/bed.h"

#define SETTLE_MSEC 600
#define REST_SECONDS 2
#define WAKEUPS_A_SECOND 6

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);

size_t gauge_memory(void)
{
	return __sanitizer_get_current_allocated_bytes();
}
#else
size_t gauge_memory(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char text[128] = "", *resident;

	cr_assert(file && fgets(text, sizeof(text), file));
	fclose(file);
	strtoul(text, &resident, 10);
	return strtoul(resident, NULL, 10) * PAGE;
}
#endif

void gauge_expect_rest(const char *what, size_t nodes)
{
	size_t wakeups;
	clock_t busy;

	world_sleep(SETTLE_MSEC);
	wakeups = gauge_wakeups();
	busy = clock();
	world_sleep(REST_SECONDS * 1000);
	wakeups = gauge_wakeups() - wakeups;
	busy = clock() - busy;

	cr_log_info("%s: %zu wake-ups in %d s", what, wakeups, REST_SECONDS);
	cr_assert_leq(wakeups, nodes * REST_SECONDS * WAKEUPS_A_SECOND,
		      "%s: %zu wake-ups in %d s", what, wakeups, REST_SECONDS);
	/* A thread that spins on a processor of its own is never switched. */
	cr_assert_lt(busy, REST_SECONDS * CLOCKS_PER_SEC / 4, "%s: it spins",
		     what);
}
