/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "faults/attempts.h"

#include <string.h>

#include "faults/allocations.h"
#include "sim/sim.h"

static bool call_was_refused, recovered;
static unsigned int polls_for_room;

const char *injected_call(void)
{
	return sim_failed_call() ? sim_failed_call() :
				   allocations_failed_call();
}

static bool endpoint_is_broken(void)
{
	return injected_call() && !strcmp(injected_call(), "ibv_post_srq_recv");
}

bool errors_are_excused(void)
{
	return injected_call() && !recovered;
}

void attempts_recover(unsigned int msec)
{
	if (!errors_are_excused() || endpoint_is_broken())
		return;
	world_sleep(msec);
	bed_poll_for(1);
	recovered = true;
}

void attempts_reset(void)
{
	recovered = false;
	call_was_refused = false;
	polls_for_room = 0;
}

bool must_repeat(ssize_t result, const char *call)
{
	if (result >= 0)
		return false;
	cr_assert(errors_are_excused() && !call_was_refused, "%s: %s", call,
		  fi_strerror((int)-result));
	call_was_refused = true;
	return true;
}

bool must_repost(struct bed_op *op, ssize_t result, const char *call)
{
	if (!result)
		return false;

	/* The bed now takes a completion of it for a second one. */
	op->done = true;
	op->entry.err = (int)-result;
	if (result == -FI_ENOTCONN && errors_are_excused())
		return false;
	if (result != -FI_EAGAIN)
		return !endpoint_is_broken() && must_repeat(result, call);
	cr_assert_lt(polls_for_room++, WORLD_PATIENCE_MSEC,
		     "%s: -FI_EAGAIN for ever", call);
	bed_poll();
	return true;
}

bool succeeds(struct bed_op *op)
{
	int err = bed_result(op);

	cr_assert(!err || errors_are_excused(), "an operation failed: %s",
		  fi_strerror(err));
	return !err;
}
