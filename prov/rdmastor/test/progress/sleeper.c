/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "progress/sleeper.h"

#include <sys/epoll.h>

#include "base/os.h"

/* Far longer than anything takes that a test sleeps for. */
#define MISSED_MSEC 10000

struct sleeper sleeper_open(struct bed_node *node)
{
	struct sleeper sleeper = { .node = node, .epoll = epoll_create1(0) };
	struct epoll_event event = { .events = EPOLLIN };
	int fd = -1;

	BED_MUST(fi_control(&node->cq->fid, FI_GETWAIT, &fd));
	cr_assert(!epoll_ctl(sleeper.epoll, EPOLL_CTL_ADD, fd, &event));
	node->away = true;
	return sleeper;
}

void sleeper_close(struct sleeper *sleeper)
{
	close(sleeper->epoll);
	sleeper->node->away = false;
}

bool sleeper_may_sleep(struct sleeper *sleeper)
{
	struct fid *queue = &sleeper->node->cq->fid;
	int err = fi_trywait(sleeper->node->fabric, &queue, 1);

	cr_assert(!err || err == -FI_EAGAIN, "fi_trywait: %s",
		  fi_strerror(-err));
	return !err;
}

/* epoll_wait() alone would not let the simulated fabric run. */
bool sleeper_sleep(struct sleeper *sleeper, unsigned int msec)
{
	struct epoll_event event;

	sleeper->sleeps++;
	rs_await_fd(sleeper->epoll, rs_now() + msec * RS_MSEC);
	return epoll_wait(sleeper->epoll, &event, 1, 0) == 1;
}

static bool take(struct sleeper *sleeper, struct fi_cq_err_entry *entry)
{
	struct fi_cq_tagged_entry success;
	ssize_t count = fi_cq_read(sleeper->node->cq, &success, 1);

	if (count == -FI_EAGAIN)
		return false;
	if (count == -FI_EAVAIL) {
		cr_assert_eq(fi_cq_readerr(sleeper->node->cq, entry, 0), 1);
	} else {
		cr_assert_eq(count, 1);
		entry->op_context = success.op_context;
	}
	return true;
}

static void sleep_if_allowed(struct sleeper *sleeper)
{
	if (sleeper_may_sleep(sleeper))
		cr_assert(sleeper_sleep(sleeper, MISSED_MSEC),
			  "sleep %zu missed its wake-up", sleeper->sleeps);
	else
		world_idle();
}

struct fi_cq_err_entry sleeper_next(struct sleeper *sleeper)
{
	struct fi_cq_err_entry entry = { 0 };

	WORLD_UNTIL(take(sleeper, &entry), sleep_if_allowed(sleeper));
	return entry;
}

void sleeper_await(struct sleeper *sleeper, const void *context)
{
	struct fi_cq_err_entry entry = sleeper_next(sleeper);

	cr_assert_eq(entry.err, 0, "an operation failed: %s",
		     fi_strerror(entry.err));
	cr_assert_eq(entry.op_context, context);
}
