/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Stands in for base/os.c. */
#include <poll.h>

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

/* The descriptor is a real one, which only a worker can make readable. */
void rs_await_fd(int fd, uint64_t deadline)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };

	while (sim.now < deadline && !poll(&watched, 1, 0))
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
