/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bed/world.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"

#define SEEDS_PER_RUN 25

void world_run(unsigned int seeds, void (*body)(void))
{
	if (world_is_brief())
		seeds = 1;
	for (unsigned int seed = 1; seed <= seeds; seed += SEEDS_PER_RUN) {
		srandom(seed);
		body();
	}
}

static const char *guest_variable(const char *name)
{
	const char *value = getenv(name);

	cr_assert(value, "%s is not set: use scripts/rxe-run", name);
	return value;
}

const char *world_addr(void)
{
	return guest_variable("RXE_ADDR");
}

const char *world_addr6(void)
{
	return guest_variable("RXE_ADDR6");
}

const char *world_addr_no_rdma(void)
{
	return guest_variable("RXE_ADDR_NO_RDMA");
}

uint64_t world_msec(void)
{
	return rs_now() / RS_MSEC;
}

void world_idle(void)
{
	sched_yield();
}

void world_sleep(unsigned int msec)
{
	usleep(msec * 1000);
}

uint64_t world_random(uint64_t bound)
{
	return (uint64_t)random() % bound;
}

void world_set_nonblocking(int fd)
{
	cr_assert(!fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
}

void world_expect_access_errors(void)
{
}

void world_vary_device(void)
{
}

void world_use_soft_roce(void)
{
}

bool world_has_windows(void)
{
	return true;
}

bool world_has_type_2_windows(void)
{
	return true;
}

struct ibv_context *world_newest_context(void)
{
	return NULL;
}
