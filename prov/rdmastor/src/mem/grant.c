/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mem/grant.h"

#include "base/log.h"
#include "base/os.h"

#define POLL_BATCH 16
#define STUCK_MSEC 5000
/* mlx5 takes up to twice this. */
#define LARGEST_WINDOW (1024 * RS_MIB)

static unsigned int pin_flags(const struct rs_grant *grant)
{
	return grant->use == RS_GRANT_FOR_APPLICATION ? RS_PIN_VITAL : 0;
}

static int open_region(struct rs_mem *mem, struct rs_grant *grant)
{
	unsigned int access = grant->access;

	if (access & IBV_ACCESS_REMOTE_WRITE)
		access |= IBV_ACCESS_LOCAL_WRITE;
	grant->err = rs_pin_private(mem, grant->range, pin_flags(grant), access,
				    &grant->pin);
	if (grant->err)
		return grant->err;
	grant->key = grant->pin->region->rkey;
	grant->state = RS_GRANT_OPEN;
	mem->counters.region_grants++;
	return 0;
}

/* The window goes first: a region cannot go while one is bound to it. */
static void release(struct rs_mem *mem, struct rs_grant *grant, bool unbound)
{
	if (grant->mw && unbound)
		rs_windows_put(mem, grant->mw);
	else if (grant->mw)
		rs_windows_replace(mem, grant->mw);
	rs_pin_put(mem, grant->pin);
	grant->mw = NULL;
	grant->pin = NULL;
	grant->state = RS_GRANT_DEAD;
}

static struct ibv_mw_bind_info bind_target(const struct rs_grant *grant)
{
	return (struct ibv_mw_bind_info){ grant->pin->region,
					  grant->range.start,
					  rs_range_len(grant->range),
					  grant->access };
}

/* Binds or unbinds on the side queue, as @state says. */
static bool post(struct rs_mem *mem, struct rs_grant *grant,
		 enum rs_grant_state state)
{
	struct ibv_mw_bind_info target = bind_target(grant);
	struct rs_windows *windows = &mem->windows;
	struct rs_mw *mw = grant->mw;

	if (state == RS_GRANT_AWAITS_UNBIND)
		target.length = 0;
	if (rs_loop_bind(&windows->loop, mw->verbs, &target, (uintptr_t)mw))
		return false;
	if (rs_list_empty(&windows->busy))
		windows->deadline = 0;
	rs_list_append(&windows->busy, &mw->link);
	mw->keys_used++;
	mw->grant = grant;
	grant->inbox->pending++;
	grant->state = state;
	return true;
}

static int pin_for_window(struct rs_mem *mem, struct rs_grant *grant)
{
	unsigned int flags = pin_flags(grant);

	/* Then the region's end has to do the window's job. */
	if (grant->use == RS_GRANT_FOR_APPLICATION && !mem->windows.bounded)
		flags |= RS_PIN_EXACT;
	if (!rs_pin_cached(mem, grant->range, flags, &grant->pin))
		return 0;
	/* Even so a window is better: only its key is known not to recur. */
	return rs_pin_private(mem, grant->range, flags,
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
			      &grant->pin);
}

static bool open_window(struct rs_mem *mem, struct rs_grant *grant)
{
	struct rs_windows *windows = &mem->windows;

	if (!windows->free_count || rs_range_len(grant->range) > LARGEST_WINDOW)
		return false;
	/* These may be held for good, so they leave some to transfers. */
	if (grant->use == RS_GRANT_FOR_APPLICATION &&
	    (windows->type == IBV_MW_TYPE_2 ||
	     windows->free_count <= windows->count / 4))
		return false;
	if (pin_for_window(mem, grant))
		return false;

	grant->mw = rs_windows_get(windows);
	if (windows->type == IBV_MW_TYPE_2) {
		grant->state = RS_GRANT_AWAITS_QP;
	} else if (post(mem, grant, RS_GRANT_AWAITS_BIND)) {
		grant->key = grant->mw->verbs->rkey;
	} else {
		release(mem, grant, true);
		return false;
	}
	mem->counters.window_grants++;
	return true;
}

int rs_grant_open(struct rs_mem *mem, struct rs_grant *grant,
		  struct rs_range range, unsigned int access,
		  enum rs_grant_use use)
{
	*grant = (struct rs_grant){ .use = use,
				    .range = range,
				    .access = access,
				    .inbox = grant->inbox };
	return open_window(mem, grant) ? 0 : open_region(mem, grant);
}

int rs_grant_lease(struct rs_mem *mem, struct rs_grant *grant,
		   struct rs_range range, unsigned int access)
{
	struct rs_windows *windows = rs_windows_of_type_2(mem);
	int err;

	*grant = (struct rs_grant){ .use = RS_GRANT_FOR_APPLICATION,
				    .range = range,
				    .access = access };
	if (!windows || rs_range_len(range) > LARGEST_WINDOW)
		return -EOPNOTSUPP;
	err = windows->free_count ? pin_for_window(mem, grant) : -EAGAIN;
	if (err)
		return err;
	grant->mw = rs_windows_get(windows);
	grant->key = rs_mw_next_key(grant->mw->verbs);
	grant->state = RS_GRANT_AWAITS_QP;
	mem->counters.window_grants++;
	return 0;
}

/* A lease's key is out before its bind, and the next bind would revive it. */
static bool is_untouched(const struct rs_grant *grant)
{
	return grant->state == RS_GRANT_AWAITS_QP &&
	       grant->use == RS_GRANT_FOR_TRANSFER;
}

void rs_grant_revoke(struct rs_mem *mem, struct rs_grant *grant)
{
	grant->revoked = true;
	if (grant->state == RS_GRANT_AWAITS_QP)
		release(mem, grant, is_untouched(grant));
	if (grant->state != RS_GRANT_OPEN)
		return;
	if (!grant->mw || rs_grant_is_type_2(grant) ||
	    !post(mem, grant, RS_GRANT_AWAITS_UNBIND))
		release(mem, grant, false);
}

void rs_grant_build_bind(struct rs_grant *grant, struct rs_send_wr *wr)
{
	struct ibv_mw_bind_info target = bind_target(grant);

	grant->key = rs_wr_set_bind(wr, grant->mw->verbs, &target);
	grant->mw->keys_used++;
	grant->state = RS_GRANT_AWAITS_BIND;
}

void rs_grant_bound(struct rs_mem *mem, struct rs_grant *grant)
{
	/*
	 * Verbs leaves this to the caller for type 2, and the next bind needs
	 * it.
	 */
	grant->mw->verbs->rkey = grant->key;
	grant->state = RS_GRANT_OPEN;
	if (grant->revoked)
		rs_grant_revoke(mem, grant);
}

void rs_grant_invalidated(struct rs_mem *mem, struct rs_grant *grant)
{
	mem->counters.remote_invalidations++;
	release(mem, grant, true);
}

void rs_grant_abandon(struct rs_mem *mem, struct rs_grant *grant)
{
	release(mem, grant, is_untouched(grant));
}

static void deliver(struct rs_mw *mw, bool succeeded)
{
	mw->succeeded = succeeded;
	rs_list_move(&mw->grant->inbox->completed, &mw->link);
}

/* Whatever the side queue still had is settled without it. */
static void restart_loop(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;

	rs_warn("a memory window on %s could not be bound or unbound\n",
		rs_device_name(mem->device));
	rs_loop_close(&windows->loop);
	while (!rs_list_empty(&windows->busy))
		deliver(rs_list_first(&windows->busy, struct rs_mw, link),
			false);
	rs_windows_mend(mem);
}

/* The clock starts at the first empty poll, since nobody may have looked. */
static bool is_stuck(struct rs_windows *windows)
{
	if (!windows->deadline)
		windows->deadline = rs_now() + STUCK_MSEC * RS_MSEC;
	return rs_now() > windows->deadline;
}

static void poll_loop(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;
	struct ibv_wc wc[POLL_BATCH];
	int count, done = 0;

	if (rs_list_empty(&windows->busy))
		return;
	count = rs_loop_poll(&windows->loop, wc, POLL_BATCH);
	for (; done < count && wc[done].status == IBV_WC_SUCCESS; done++)
		deliver((struct rs_mw *)(uintptr_t)wc[done].wr_id, true);
	if (done != count || (!count && is_stuck(windows)))
		restart_loop(mem);
	else if (count)
		windows->deadline = 0;
}

struct rs_grant *rs_inbox_next(struct rs_mem *mem, struct rs_inbox *inbox)
{
	if (rs_list_empty(&inbox->completed))
		poll_loop(mem);
	while (!rs_list_empty(&inbox->completed)) {
		struct rs_mw *mw = rs_list_pop(&inbox->completed, struct rs_mw,
					       link);
		struct rs_grant *grant = mw->grant;

		inbox->pending--;
		if (mw->succeeded && grant->state == RS_GRANT_AWAITS_BIND) {
			rs_grant_bound(mem, grant);
		} else {
			release(mem, grant, mw->succeeded);
			if (!grant->revoked)
				open_region(mem, grant);
		}
		if (!rs_grant_busy(grant))
			return grant;
	}
	return NULL;
}

/* Returns the error of a grant that has died unasked, if any has. */
static int settle(struct rs_mem *mem, struct rs_inbox *inbox)
{
	int err = 0;

	while (inbox->pending) {
		const struct rs_grant *grant = rs_inbox_next(mem, inbox);

		if (!grant) {
			rs_unlock(&mem->lock);
			rs_yield();
			rs_lock(&mem->lock);
		} else if (grant->err) {
			err = grant->err;
		}
	}
	return err;
}

int rs_grants_open(struct rs_mem *mem, struct rs_grant *grants,
		   const struct iovec *pieces, size_t count,
		   unsigned int access)
{
	struct rs_inbox inbox;
	int err = 0, late_err;

	rs_inbox_init(&inbox);
	for (size_t i = 0; !err && i < count; i++) {
		grants[i].inbox = &inbox;
		err = rs_grant_open(mem, &grants[i], rs_range_of(pieces[i]),
				    access, RS_GRANT_FOR_APPLICATION);
	}
	late_err = settle(mem, &inbox);
	for (size_t i = 0; i < count; i++)
		grants[i].inbox = NULL;
	if (err || late_err) {
		rs_grants_close(mem, grants, count);
		return err ? err : late_err;
	}
	for (struct rs_grant *grant = grants; grant < grants + count; grant++)
		rs_listing_add(&grant->listing, &mem->device_keys, grant->key,
			       grant, 1);
	return 0;
}

void rs_grants_close(struct rs_mem *mem, struct rs_grant *grants, size_t count)
{
	struct rs_inbox inbox;

	rs_inbox_init(&inbox);
	for (size_t i = 0; i < count; i++) {
		grants[i].inbox = &inbox;
		rs_listing_remove(&grants[i].listing);
		rs_grant_revoke(mem, &grants[i]);
	}
	settle(mem, &inbox);
	for (size_t i = 0; i < count; i++)
		grants[i].inbox = NULL;
}
