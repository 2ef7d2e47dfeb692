/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Keeping the hooks in place. A guard that the kernel refuses is reported all
 * the same, so these run on any kernel. The rival plays Open MPI or UCX: it
 * takes every slot of madvise(), and calls the kernel by itself.
 */
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "mr/got.h"
#include "mr/maps.h"
#include "stale/watch.h"

static volatile size_t rival_calls;

#define DEFINE_RIVAL(n)                                              \
	static int rival_##n(void *addr, size_t len, int advice)     \
	{                                                            \
		rival_calls += (n);                                  \
		return (int)syscall(SYS_madvise, addr, len, advice); \
	}

DEFINE_RIVAL(1)
DEFINE_RIVAL(2)
DEFINE_RIVAL(3)
DEFINE_RIVAL(4)

static void install_rival(void *hook)
{
	struct rs_got_symbol symbol = { .name = "madvise",
					.hooks = { hook, hook, hook, hook } };
	struct rs_got got = { .symbols = &symbol, .symbol_count = 1 };

	rs_got_resolve(&got);
	cr_assert(!rs_got_patch(&got, rs_got_generation()));
	free(got.slots);
}

/* From the library, and from the program, within which the rival lies. */
static void expect_seen(const struct late *late, size_t by_rival)
{
	skip_changes();
	rival_calls = 0;
	late->advise(watched, 1, MADV_GUARD_INSTALL);
	expect_only(range(watched, PAGE));
	madvise(watched, 1, MADV_GUARD_INSTALL);
	expect_only(range(watched, PAGE));
	cr_assert_eq(rival_calls, 2 * by_rival);
}

static bool confirm(void)
{
	return rs_monitor_confirm(range(watched, LEN), &(struct rs_seams){ 0 });
}

TestSuite(hooks, .timeout = 120);

Test(hooks, report_shmat_only_where_it_replaces, .init = start_and_watch)
{
	host_segment(NULL, PAGE);
	expect_none();
	host_segment_over(watched, PAGE, false);
	expect_only(RS_EVERY_ADDRESS);
}

Test(hooks, reach_a_library_that_is_loaded_later, .init = start_and_watch)
{
	const struct late *late = load_late();
	struct rs_vma relro;

	/* It may have installed guards already, which a hit has to know. */
	cr_assert(confirm());
	if (!madvise(NULL, 0, MADV_GUARD_INSTALL))
		cr_assert_neq(rs_monitor_cursor(), cursor);
	expect_only(RS_EVERY_ADDRESS);
	expect_seen(late, 0);
	cr_assert(!rs_maps_next((uintptr_t)late, &relro));
	cr_assert(!(relro.traits & RS_MAPS_WRITABLE));
}

Test(hooks, chain_to_a_rival_that_came_first)
{
	const struct late *late = load_late();

	install_rival(rival_1);
	start_and_watch();
	expect_seen(late, 1);
}

Test(hooks, come_back_after_a_rival_and_chain_to_it)
{
	const struct late *late = load_late();

	start_and_watch();
	for (int i = 0; i < 2 * RS_GOT_CHAINS; i++) {
		install_rival(i % 2 ? rival_2 : rival_1);
		expect_only(RS_EVERY_ADDRESS);
		expect_seen(late, 1 + i % 2);
	}
}

Test(hooks, give_up_the_cache_among_too_many_rivals)
{
	void *rivals[] = { rival_1, rival_2, rival_3 };

	load_late();
	start_and_watch();
	for (size_t i = 0; i < BED_COUNT(rivals); i++) {
		install_rival(rivals[i]);
		expect_only(RS_EVERY_ADDRESS);
	}
	install_rival(rival_4);
	expect_no_start("too many other libraries");
	cr_assert(!rs_monitor_settled());
}

static void *load(void *arg)
{
	return (void *)load_late();
}

Test(hooks, do_not_wait_for_a_constructor, .init = start_and_watch)
{
	char name[16], byte;
	pthread_t loader;
	int sockets[2];
	void *late;

	SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	snprintf(name, sizeof(name), "%d", sockets[1]);
	setenv(LATE_SOCKET, name, 1);
	cr_assert(!pthread_create(&loader, NULL, load, NULL));
	cr_assert_eq(recv(sockets[0], &byte, 1, 0), 1);
	cr_assert(!rs_monitor_settled());

	SYS(send(sockets[0], &byte, 1, 0));
	pthread_join(loader, &late);
	expect_only(RS_EVERY_ADDRESS);
	expect_seen(late, 0);
}

#define SAMPLES 3000

static atomic_uint samples;

static int stop_at_first(struct dl_phdr_info *info, size_t size, void *arg)
{
	return 1;
}

/* As an unwinder does. */
static void take_sample(int signal)
{
	dl_iterate_phdr(stop_at_first, NULL);
	samples++;
}

static void *sample(void *victim)
{
	while (samples < SAMPLES) {
		pthread_kill(*(pthread_t *)victim, SIGPROF);
		usleep(100);
	}
	return NULL;
}

Test(hooks, let_a_profiler_unwind, .init = start_and_watch)
{
	pthread_t self = pthread_self(), profiler;

	SYS(sigaction(SIGPROF, &(struct sigaction){ .sa_handler = take_sample },
		      NULL));
	cr_assert(!pthread_create(&profiler, NULL, sample, &self));
	while (samples < SAMPLES)
		if (!rs_monitor_settled() || !confirm())
			cr_assert_fail();
	pthread_join(profiler, NULL);
}

static void *look_up(void *arg)
{
	rs_monitor_settled();
	return NULL;
}

/* As a handler that takes a lock which another thread holds around a send. */
static void await_a_lookup(void)
{
	pthread_t thread;

	cr_assert(!pthread_create(&thread, NULL, look_up, NULL));
	pthread_join(thread, NULL);
}

Test(hooks, let_an_earlier_fork_handler_wait_for_a_lookup)
{
	pid_t child;

	pthread_atfork(await_a_lookup, NULL, NULL);
	start_and_watch();
	SYS(child = fork());
	if (!child)
		_exit(0);
	SYS(waitpid(child, NULL, 0));
	cr_assert(confirm());
}
