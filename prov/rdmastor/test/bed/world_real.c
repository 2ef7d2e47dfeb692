/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "bed/real.h"

#define SEEDS_PER_RUN 25

static bool transport_is(const char *name)
{
	const char *chosen = getenv("RS_TEST_TRANSPORT");

	return !strcmp(chosen ? chosen : "verbs", name);
}

bool world_has_device(void)
{
	return getenv("RXE_ADDR");
}

bool world_over_shm(void)
{
	return transport_is("shm") || world_refuses_cma();
}

bool world_refuses_cma(void)
{
	return transport_is("shm-copy");
}

void world_check(void)
{
	cr_assert(world_over_shm() || transport_is("verbs"),
		  "RS_TEST_TRANSPORT must be verbs, shm or shm-copy");
}

static void choose_transport(void)
{
	setenv("FI_RDMASTOR_SHM", world_over_shm() ? "1" : "0", 1);
}

void world_enter(void)
{
	choose_transport();
	if (world_refuses_cma())
		sandbox_refuse_cma();
	if (world_has_device() || !world_over_shm())
		return;
	/* Only a program that names the provider gets the domain "shm". */
	setenv("FI_PROVIDER", "rdmastor", 1);
	sandbox_enter();
}

void world_run(unsigned int seeds, void (*body)(void))
{
	cr_assert(world_over_shm() || world_has_device(),
		  "use scripts/rxe-run, or set RS_TEST_TRANSPORT=shm");
	if (world_is_brief())
		seeds = 1;
	for (unsigned int seed = 1; seed <= seeds; seed += SEEDS_PER_RUN) {
		choose_transport();
		srandom(seed);
		body();
	}
}

void world_need_device(const char *why)
{
	if (!world_has_device())
		runner_omit("a device", why);
}

void world_need_verbs(const char *why)
{
	if (world_over_shm())
		runner_omit("verbs", why);
}

void world_need_shm(const char *why)
{
	if (!world_over_shm())
		runner_omit("shared memory", why);
}

static const char *guest_variable(const char *name)
{
	const char *value = getenv(name);

	cr_assert(value, "%s is not set: use scripts/rxe-run", name);
	return value;
}

const char *world_addr(void)
{
	return world_has_device() ? guest_variable("RXE_ADDR") :
				    sandbox_addr(AF_INET);
}

const char *world_addr6(void)
{
	return world_has_device() ? guest_variable("RXE_ADDR6") :
				    sandbox_addr(AF_INET6);
}

const char *world_addr_no_rdma(void)
{
	return world_has_device() ? guest_variable("RXE_ADDR_NO_RDMA") :
				    sandbox_foreign_addr();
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
	return world_has_device();
}

bool world_has_type_2_windows(void)
{
	return world_has_device();
}

struct ibv_context *world_newest_context(void)
{
	return NULL;
}
