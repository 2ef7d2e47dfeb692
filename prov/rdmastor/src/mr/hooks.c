/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Each hook calls what its GOT slot held before, and then reports to the
 * monitor.
 *
 * A library may be loaded at any time, and another library's hook may replace
 * ours. Calls may then have gone unseen, so once the hooks are back in place we
 * report that everything has changed. dlopen() itself is not hooked, because it
 * uses the search path of its caller.
 *
 * Looking at the slots takes the dynamic loader's lock. A profiler's signal
 * handler takes that too, to unwind, so we hold it only with signals blocked. A
 * forked child would inherit it locked, so we leave it alone during fork().
 */
#include "mr/hooks.h"

#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/mutex.h"
#include "base/thread.h"
#include "mr/got.h"
#include "mr/monitor.h"
#include "mr/remap.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#define INSTALL_TIMEOUT_SEC 1

enum {
	SHMAT,
	MADVISE,
	PROCESS_MADVISE,
	MREMAP,
	SYMBOL_COUNT
};

static struct rs_got_symbol symbols[SYMBOL_COUNT];

static struct {
	struct rs_mutex lock;
	/* Forks that are under way. It is raised under the lock. */
	atomic_uint forks;
	bool kernel_has_guards;
	struct rs_got got;
	/* A thread of ours is installing them. */
	atomic_bool installing;
	atomic_bool failed;
} hooks = { .got = { .symbols = symbols, .symbol_count = SYMBOL_COUNT } };

/* The hooks */

static void report_pages(const void *addr, size_t len)
{
	uintptr_t start = (uintptr_t)addr;
	uintptr_t end = rs_round_up(start + len, (size_t)getpagesize());

	if (start < end)
		rs_monitor_report((struct rs_range){ start, end });
}

/* A cache hit would notice this too, unless a watched VMA grew there first. */
static void *hook_shmat(void *(*next)(int, const void *, int), int id,
			const void *addr, int flags)
{
	void *result = next(id, addr, flags);

	if (flags & SHM_REMAP)
		rs_monitor_report(RS_EVERY_ADDRESS);
	return result;
}

/* A call that fails may have done part of its work. */
static int hook_madvise(int (*next)(void *, size_t, int), void *addr,
			size_t len, int advice)
{
	int result = next(addr, len, advice);

	if (advice == MADV_GUARD_INSTALL)
		report_pages(addr, len);
	return result;
}

static ssize_t hook_process_madvise(ssize_t (*next)(int, const struct iovec *,
						    size_t, int, unsigned int),
				    int pidfd, const struct iovec *ranges,
				    size_t count, int advice,
				    unsigned int flags)
{
	ssize_t result = next(pidfd, ranges, count, advice, flags);

	if (advice == MADV_GUARD_INSTALL)
		rs_monitor_report(RS_EVERY_ADDRESS);
	return result;
}

/* Growing in place raises no event, and extends the watch. */
static void *hook_mremap(struct rs_remap call)
{
	void *result = rs_remap(call);

	if (result == call.from && call.new_len > call.old_len)
		report_pages(call.from + call.old_len,
			     call.new_len - call.old_len);
	return result;
}

#define DEFINE_CHAIN(n)                                                        \
	static void *shmat_##n(int id, const void *addr, int flags)            \
	{                                                                      \
		return hook_shmat(symbols[SHMAT].next[n], id, addr, flags);    \
	}                                                                      \
	static int madvise_##n(void *addr, size_t len, int advice)             \
	{                                                                      \
		return hook_madvise(symbols[MADVISE].next[n], addr, len,       \
				    advice);                                   \
	}                                                                      \
	static ssize_t process_madvise_##n(int pidfd,                          \
					   const struct iovec *ranges,         \
					   size_t count, int advice,           \
					   unsigned int flags)                 \
	{                                                                      \
		return hook_process_madvise(symbols[PROCESS_MADVISE].next[n],  \
					    pidfd, ranges, count, advice,      \
					    flags);                            \
	}                                                                      \
	static void *mremap_##n(void *from, size_t old_len, size_t new_len,    \
				int flags, ...)                                \
	{                                                                      \
		va_list rest;                                                  \
		char *to;                                                      \
                                                                               \
		va_start(rest, flags);                                         \
		to = va_arg(rest, char *);                                     \
		va_end(rest);                                                  \
		return hook_mremap((struct rs_remap){ symbols[MREMAP].next[n], \
						      from, old_len, new_len,  \
						      flags, to });            \
	}

DEFINE_CHAIN(0)
DEFINE_CHAIN(1)
DEFINE_CHAIN(2)
DEFINE_CHAIN(3)

#define SYMBOL(f)                                                   \
	{                                                           \
		.name = #f, .hooks = { f##_0, f##_1, f##_2, f##_3 } \
	}

static struct rs_got_symbol symbols[SYMBOL_COUNT] = {
	[SHMAT] = SYMBOL(shmat),
	[MADVISE] = SYMBOL(madvise),
	[PROCESS_MADVISE] = SYMBOL(process_madvise),
	[MREMAP] = SYMBOL(mremap),
};

/* Keeping them in place */

/* Fails while a fork is under way. */
static bool lock(sigset_t *signals)
{
	rs_block_signals(signals);
	rs_mutex_lock(&hooks.lock);
	if (rs_likely(!atomic_load(&hooks.forks)))
		return true;
	rs_mutex_unlock(&hooks.lock);
	rs_restore_signals(signals);
	return false;
}

static void unlock(const sigset_t *signals)
{
	rs_mutex_unlock(&hooks.lock);
	rs_restore_signals(signals);
}

/* It drops the lock again: the next handler may wait for a user of it. */
static void before_fork(void)
{
	sigset_t signals;

	rs_block_signals(&signals);
	rs_mutex_lock(&hooks.lock);
	atomic_fetch_add(&hooks.forks, 1);
	unlock(&signals);
}

static void after_fork(void)
{
	atomic_fetch_sub(&hooks.forks, 1);
}

static void reset_in_child(void)
{
	hooks.lock = (struct rs_mutex){ 0 };
	atomic_store(&hooks.forks, 0);
	atomic_store(&hooks.installing, false);
}

static void set_up(void)
{
	pthread_atfork(before_fork, after_fork, reset_in_child);
	hooks.kernel_has_guards = !madvise(NULL, 0, MADV_GUARD_INSTALL);
}

static bool are_intact(void)
{
	sigset_t signals;
	bool intact;

	if (!lock(&signals))
		return false;
	intact = rs_got_is_intact(&hooks.got);
	unlock(&signals);
	return intact;
}

static int patch(void)
{
	uint64_t generation;
	sigset_t signals;
	int err = 0;

	if (!lock(&signals))
		return -EAGAIN;
	generation = rs_got_generation();
	unlock(&signals);
	rs_got_resolve(&hooks.got);
	if (!lock(&signals))
		return -EAGAIN;
	if (!rs_got_is_intact(&hooks.got)) {
		err = rs_got_patch(&hooks.got, generation);
		rs_monitor_report(RS_EVERY_ADDRESS);
	}
	unlock(&signals);
	rs_got_keep_chained(&hooks.got);
	return err;
}

bool rs_hooks_install(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int err;

	pthread_once(&once, set_up);
	if (atomic_load(&hooks.failed))
		return false;
	err = are_intact() ? 0 : patch();
	/* The next check tries again. */
	if (!err || err == -EAGAIN || err == -ENOMEM || err == -EMFILE)
		return true;
	if (!atomic_exchange(&hooks.failed, true))
		rs_alert(
			"registrations will not be cached, so large transfers are slower: "
			"madvise and mremap cannot be hooked (%s). "
			"FI_RDMASTOR_MR_CACHE_SIZE=0 silences this\n",
			err == -EMLINK ? "too many other libraries hook them" :
					 strerror(-err));
	return false;
}

static void *installer_main(void *arg)
{
	rs_hooks_install();
	atomic_store(&hooks.installing, false);
	return NULL;
}

/*
 * Installing waits for any dlopen() that is under way, whose constructors may
 * in turn wait for our caller's locks. So another thread does it, and we wait
 * for that one only so long.
 */
static RS_COLD bool reinstall(void)
{
	struct timespec deadline;
	pthread_t installer;

	if (atomic_load(&hooks.failed) || atomic_load(&hooks.forks) ||
	    atomic_exchange(&hooks.installing, true))
		return false;
	if (rs_pthread_create(&installer, installer_main, NULL)) {
		atomic_store(&hooks.installing, false);
		return false;
	}
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += INSTALL_TIMEOUT_SEC;
	if (pthread_timedjoin_np(installer, NULL, &deadline))
		pthread_detach(installer);
	return are_intact();
}

bool rs_hooks_check(void)
{
	return rs_likely(are_intact()) || reinstall();
}

bool rs_hooks_check_for_hit(void)
{
	return hooks.kernel_has_guards ? rs_hooks_check() :
					 !atomic_load(&hooks.failed);
}
