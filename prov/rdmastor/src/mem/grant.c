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
	return grant->use == RS_GRANT_FOR_TRANSFER ? 0 : RS_PIN_VITAL;
}

static uint64_t iova_of(const struct rs_grant *grant)
{
	return grant->use == RS_GRANT_FOR_TABLE ? 0 : grant->range.start;
}

static struct ibv_mr **region_of(struct rs_grant *grant)
{
	return grant->pin ? &grant->pin->region : &grant->table;
}

static int pin_privately(struct rs_mem *mem, struct rs_grant *grant,
			 unsigned int access)
{
	if (grant->use == RS_GRANT_FOR_TABLE)
		return rs_mem_register(mem, grant->range, 0, access,
				       &grant->table);
	return rs_pin_private(mem, grant->range, pin_flags(grant), access,
			      &grant->pin);
}

static void unpin(struct rs_mem *mem, struct rs_grant *grant)
{
	if (grant->pin)
		rs_pin_put(mem, grant->pin);
	rs_mr_deregister(grant->table);
	grant->pin = NULL;
	grant->table = NULL;
}

static int open_region(struct rs_mem *mem, struct rs_grant *grant)
{
	unsigned int access = grant->access;

	if (access & IBV_ACCESS_REMOTE_WRITE)
		access |= IBV_ACCESS_LOCAL_WRITE;
	grant->err = pin_privately(mem, grant, access);
	if (grant->err)
		return grant->err;
	grant->err = rs_rkey_make_fresh(mem->device, region_of(grant),
					iova_of(grant), access);
	if (grant->err) {
		unpin(mem, grant);
		return grant->err;
	}
	grant->key = (*region_of(grant))->rkey;
	grant->state = RS_GRANT_OPEN;
	mem->counters.region_grants += grant->use != RS_GRANT_FOR_TABLE;
	return 0;
}

/* The window goes first: a region cannot go while one is bound to it. */
static void release(struct rs_mem *mem, struct rs_grant *grant, bool unbound)
{
	if (!grant->mw) {
		rs_rkey_retire(mem->device, *region_of(grant));
		*region_of(grant) = NULL;
	} else if (unbound) {
		rs_windows_put(mem, grant->mw);
	} else {
		rs_windows_replace(mem, grant->mw);
	}
	unpin(mem, grant);
	grant->mw = NULL;
	grant->state = RS_GRANT_DEAD;
}

static struct ibv_mw_bind_info bind_target(struct rs_grant *grant)
{
	return (struct ibv_mw_bind_info){ *region_of(grant), iova_of(grant),
					  rs_range_len(grant->range),
					  grant->access };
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
	windows->busy_count = 0;
	rs_windows_mend(mem);
}

static void post_waiting(struct rs_mem *mem)
{
	struct rs_windows *windows = &mem->windows;

	while (!rs_list_empty(&windows->waiting) &&
	       windows->busy_count < windows->depth) {
		struct rs_mw *mw = rs_list_first(&windows->waiting,
						 struct rs_mw, link);
		struct ibv_mw_bind_info target = bind_target(mw->grant);
		uint32_t before = mw->verbs->rkey;

		if (mw->grant->state == RS_GRANT_AWAITS_UNBIND)
			target.length = 0;
		if (!windows->busy_count++)
			windows->deadline = 0;
		rs_list_move(&windows->busy, &mw->link);
		if (rs_loop_bind(&windows->loop, mw->verbs, &target,
				 (uintptr_t)mw))
			restart_loop(mem);
		mw->keys_used += (uint8_t)(mw->verbs->rkey - before);
		if (target.length)
			mw->grant->key = mw->verbs->rkey;
	}
}

/* Binds or unbinds on the side queue, as @state says. */
static void post(struct rs_mem *mem, struct rs_grant *grant,
		 enum rs_grant_state state)
{
	grant->mw->grant = grant;
	grant->inbox->pending++;
	grant->state = state;
	rs_list_append(&mem->windows.waiting, &grant->mw->link);
	post_waiting(mem);
}

static int pin_for_window(struct rs_mem *mem, struct rs_grant *grant)
{
	unsigned int flags = pin_flags(grant);
	int err;

	/* Then the region's end has to do the window's job. */
	if (!mem->windows.bounded)
		flags |= RS_PIN_EXACT;
	if (grant->use != RS_GRANT_FOR_TABLE &&
	    !rs_pin_cached(mem, grant->range, flags, &grant->pin))
		return 0;
	/* Even so a window is better: its key is cheap to keep dead. */
	err = pin_privately(mem, grant,
			    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	if (err == -EFAULT && mem->device->quirks.binds_any_region &&
	    !(grant->access & IBV_ACCESS_REMOTE_WRITE))
		err = pin_privately(mem, grant, 0);
	return err;
}

static bool gets_window(struct rs_mem *mem, const struct rs_grant *grant)
{
	const struct rs_windows *windows = &mem->windows;
	bool is_transfer = grant->use == RS_GRANT_FOR_TRANSFER;
	/* Other keys may be held for good, so they leave some to transfers. */
	unsigned int spared = is_transfer ? 0 : windows->depth / 4;

	if (rs_range_len(grant->range) > LARGEST_WINDOW ||
	    (grant->use == RS_GRANT_FOR_TABLE &&
	     !mem->device->quirks.repeats_keys))
		return false;
	if (windows->type == IBV_MW_TYPE_2 ? !is_transfer : !windows->loop.cq)
		return false;
	return windows->free_count > spared || rs_windows_grow(mem);
}

static bool open_window(struct rs_mem *mem, struct rs_grant *grant)
{
	if (!gets_window(mem, grant) || pin_for_window(mem, grant))
		return false;
	grant->mw = rs_windows_get(&mem->windows);
	if (mem->windows.type == IBV_MW_TYPE_2)
		grant->state = RS_GRANT_AWAITS_QP;
	else
		post(mem, grant, RS_GRANT_AWAITS_BIND);
	mem->counters.window_grants += grant->use != RS_GRANT_FOR_TABLE;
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
	if (!grant->mw || rs_grant_is_type_2(grant))
		release(mem, grant, false);
	else
		post(mem, grant, RS_GRANT_AWAITS_UNBIND);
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
	windows->busy_count -= (unsigned int)done;
	if (done != count || (!count && is_stuck(windows)))
		restart_loop(mem);
	else if (count)
		windows->deadline = 0;
	post_waiting(mem);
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

int rs_grant_open_table(struct rs_mem *mem, struct rs_grant *grant,
			struct rs_range range)
{
	struct rs_inbox inbox;
	int err;

	rs_inbox_init(&inbox);
	grant->inbox = &inbox;
	err = rs_grant_open(mem, grant, range, IBV_ACCESS_REMOTE_READ,
			    RS_GRANT_FOR_TABLE);
	if (!err)
		err = settle(mem, &inbox);
	grant->inbox = NULL;
	return err;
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
