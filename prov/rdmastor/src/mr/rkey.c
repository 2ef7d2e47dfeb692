/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/rkey.h"

#include "base/log.h"
#include "base/os.h"
#include "mr/maps.h"

#define POLL_BATCH 16
#define STUCK_MSEC 5000
/* How long one slow bind or unbind is taken to predict others. */
#define LAG_MSEC 1000
/* mlx5 allows up to twice this. */
#define MAX_MW_SIZE (1024 * RS_MIB)

static unsigned int mr_flags(const struct rs_rkey *rkey)
{
	return rkey->use == RS_RKEY_FOR_TRANSFER ?
		       0 :
		       RS_MR_REQUIRED | RS_MR_STRICT;
}

static uint64_t iova_of(const struct rs_rkey *rkey)
{
	return rkey->use == RS_RKEY_FOR_TABLE ? 0 : rkey->range.start;
}

static struct ibv_mr **mr_of(struct rs_rkey *rkey)
{
	return rkey->mr ? &rkey->mr->verbs : &rkey->table;
}

static int register_uncached(struct rs_mr_pools *pools, struct rs_rkey *rkey,
			     unsigned int access)
{
	if (rkey->use == RS_RKEY_FOR_TABLE)
		return rs_pools_register(pools, rkey->range, 0, access,
					 &rkey->table);
	return rs_mr_get_uncached(pools, rkey->range, mr_flags(rkey), access,
				  &rkey->mr);
}

static void put_mr(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	if (rkey->mr)
		rs_mr_put(pools, rkey->mr);
	rs_mr_deregister(rkey->table);
	rkey->mr = NULL;
	rkey->table = NULL;
}

static int open_on_mr(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	unsigned int access = rkey->access;

	if (access & IBV_ACCESS_REMOTE_WRITE)
		access |= IBV_ACCESS_LOCAL_WRITE;
	rkey->err = register_uncached(pools, rkey, access);
	if (rkey->err)
		return rkey->err;
	rkey->err = rs_quarantine_avoid(&pools->quarantine, mr_of(rkey),
					iova_of(rkey), access);
	if (rkey->err) {
		put_mr(pools, rkey);
		return rkey->err;
	}
	rkey->key = (*mr_of(rkey))->rkey;
	rkey->state = RS_RKEY_OPEN;
	pools->counters.region_grants += rkey->use != RS_RKEY_FOR_TABLE;
	return 0;
}

/* Our CPU will copy for peers, and would crash where a device fails to pin. */
static int open_without_device(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	const struct rs_range *area = rs_range_find(&pools->cache.areas,
						    rkey->range);

	if (!area || !rs_range_covers(*area, rkey->range))
		rkey->err = rs_maps_check(
			rkey->range, rkey->access & IBV_ACCESS_REMOTE_WRITE);
	if (rkey->err)
		return rkey->err;
	rkey->key = rs_rkey_table_new_key(pools);
	rkey->state = RS_RKEY_OPEN;
	pools->counters.region_grants++;
	return 0;
}

/* The MW goes first: an MR cannot be deregistered while one is bound to it. */
static void release(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		    bool unbound)
{
	rs_assert(rkey->state != RS_RKEY_DEAD);
	if (!rkey->mw) {
		if (pools->device)
			rs_quarantine_add(&pools->quarantine, *mr_of(rkey));
		*mr_of(rkey) = NULL;
	} else if (unbound) {
		rs_mw_put(pools, rkey->mw);
	} else {
		rs_mw_replace(pools, rkey->mw);
	}
	put_mr(pools, rkey);
	rkey->mw = NULL;
	rkey->state = RS_RKEY_DEAD;
}

static struct ibv_mw_bind_info bind_target(struct rs_rkey *rkey)
{
	return (struct ibv_mw_bind_info){ *mr_of(rkey), iova_of(rkey),
					  rs_range_len(rkey->range),
					  rkey->access };
}

static void deliver(struct rs_mw *mw, bool succeeded)
{
	mw->succeeded = succeeded;
	rs_list_move(&mw->rkey->bind_done->completed, &mw->link);
}

/* Fails every bind and unbind that is outstanding, and opens a new QP. */
static void restart_bind_qp(struct rs_mr_pools *pools)
{
	struct rs_mw_pool *windows = &pools->windows;

	rs_warn("a memory window on %s could not be bound or unbound\n",
		rs_device_name(pools->device));
	rs_bind_qp_close(&windows->bind_qp);
	while (!rs_list_empty(&windows->busy))
		deliver(rs_list_first(&windows->busy, struct rs_mw, link),
			false);
	windows->busy_count = 0;
	rs_mw_pools_repair(pools);
}

static void post_waiting(struct rs_mr_pools *pools)
{
	struct rs_mw_pool *windows = &pools->windows;

	while (!rs_list_empty(&windows->waiting) &&
	       windows->busy_count < windows->depth) {
		struct rs_mw *mw = rs_list_first(&windows->waiting,
						 struct rs_mw, link);
		struct ibv_mw_bind_info target = bind_target(mw->rkey);

		if (mw->rkey->state == RS_RKEY_AWAITS_UNBIND)
			target.length = 0;
		if (!windows->busy_count++)
			windows->deadline = 0;
		rs_list_move(&windows->busy, &mw->link);
		if (rs_bind_qp_post(&windows->bind_qp, mw->verbs, &target,
				    (uintptr_t)mw))
			restart_bind_qp(pools);
		if (target.length)
			mw->rkey->key = mw->verbs->rkey;
	}
}

/* Binds or unbinds on the bind QP, as @state says. */
static void post(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		 enum rs_rkey_state state)
{
	rkey->mw->rkey = rkey;
	rkey->bind_done->pending++;
	rkey->state = state;
	rs_list_append(&pools->windows.waiting, &rkey->mw->link);
	post_waiting(pools);
}

static bool will_do(const struct rs_mr_pools *pools,
		    const struct rs_mr_entry *mr, struct rs_range range)
{
	return mr->is_bindable && mr->writable &&
	       rs_mr_is_on(mr, pools->device) &&
	       rs_range_covers(mr->range, range) &&
	       (pools->windows.bounded || rs_range_covers(range, mr->range));
}

static int get_mr_for_mw(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	unsigned int flags = mr_flags(rkey);
	int err;

	if (rkey->lent && will_do(pools, rkey->lent, rkey->range)) {
		rkey->mr = rs_mr_hold(rkey->lent);
		return 0;
	}
	/* If the MW's bounds are not enforced, the MR's must be the same. */
	if (!pools->windows.bounded)
		flags |= RS_MR_EXACT;
	if (rkey->use != RS_RKEY_FOR_TABLE &&
	    !rs_mr_get_cached(pools, rkey->range, flags, &rkey->mr))
		return 0;
	/* An MW still pays: its rkey is cheap to keep from being reused. */
	err = register_uncached(pools, rkey,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	if (err == -EFAULT && pools->device->quirks.binds_any_region &&
	    !(rkey->access & IBV_ACCESS_REMOTE_WRITE))
		err = register_uncached(pools, rkey, 0);
	return err;
}

static bool mw_is_available(struct rs_mr_pools *pools,
			    const struct rs_rkey *rkey)
{
	struct rs_mw_pool *windows = &pools->windows;
	bool is_transfer = rkey->use == RS_RKEY_FOR_TRANSFER;
	/* The application may keep its rkeys for good, so reserve some MWs. */
	unsigned int reserved = is_transfer ? 0 : windows->depth / 4;

	if (rs_range_len(rkey->range) > MAX_MW_SIZE ||
	    (rkey->use == RS_RKEY_FOR_TABLE &&
	     !pools->device->quirks.repeats_keys))
		return false;
	if (!windows->bind_qp.cq)
		return false;
	return rkey->use == RS_RKEY_FOR_REQUEST ?
		       rs_mw_pool_has_for_request(pools, windows, reserved) :
		       rs_mw_pool_has(pools, windows, reserved);
}

static bool open_on_mw(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	if (!mw_is_available(pools, rkey) || get_mr_for_mw(pools, rkey))
		return false;
	rkey->mw = rs_mw_get(&pools->windows);
	post(pools, rkey, RS_RKEY_AWAITS_BIND);
	pools->counters.window_grants += rkey->use != RS_RKEY_FOR_TABLE;
	return true;
}

int rs_rkey_open(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		 struct rs_range range, unsigned int access,
		 enum rs_rkey_use use)
{
	rs_assert(rkey->state == RS_RKEY_DEAD && rkey->bind_done);
	*rkey = (struct rs_rkey){ .pools = pools,
				  .use = use,
				  .range = range,
				  .access = access,
				  .lent = rkey->lent,
				  .bind_done = rkey->bind_done };
	if (open_on_mw(pools, rkey))
		return 0;
	return pools->device ? open_on_mr(pools, rkey) :
			       open_without_device(pools, rkey);
}

static void take_mw2(struct rs_mw_pool *windows, struct rs_rkey *rkey,
		     enum rs_rkey_state state)
{
	rkey->mw = rs_mw_get(windows);
	rkey->key = rs_mw_next_key(rkey->mw->verbs);
	rkey->state = state;
	rkey->pools->counters.window_grants++;
}

bool rs_rkey_open_for_frame(struct rs_mr_pools *pools, struct rs_rkey *rkey,
			    struct rs_range range, unsigned int access)
{
	struct rs_mw_pool *windows = pools->transfer_windows;

	rs_assert(rkey->state == RS_RKEY_DEAD);
	if (!windows || !rs_mw_pool_has(pools, windows, 0) ||
	    rs_range_len(range) > MAX_MW_SIZE)
		return false;
	rkey->pools = pools;
	rkey->use = RS_RKEY_FOR_TRANSFER;
	rkey->range = range;
	rkey->access = access;
	if (get_mr_for_mw(pools, rkey))
		return false;
	rkey->err = 0;
	take_mw2(windows, rkey, RS_RKEY_AWAITS_FRAME);
	return true;
}

static int open_mw2(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		    struct rs_range range, unsigned int access)
{
	struct rs_mw_pool *windows = rs_mw2_pool(pools);
	int err;

	*rkey = (struct rs_rkey){ .pools = pools,
				  .use = RS_RKEY_FOR_REQUEST,
				  .range = range,
				  .access = access };
	if (!windows || rs_range_len(range) > MAX_MW_SIZE)
		return -EOPNOTSUPP;
	err = rs_mw_pool_has_for_request(pools, windows, 0) ?
		      get_mr_for_mw(pools, rkey) :
		      -EAGAIN;
	if (!err)
		take_mw2(windows, rkey, RS_RKEY_AWAITS_QP);
	return err;
}

int rs_rkeys_open_mw2(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		      const struct iovec *pieces, size_t count,
		      unsigned int access)
{
	for (size_t i = 0; i < count; i++) {
		int err = open_mw2(pools, &rkeys[i], rs_range_of(pieces[i]),
				   access);

		if (!err)
			continue;
		/* Nobody has heard of their keys. */
		while (i--)
			release(pools, &rkeys[i], true);
		return err;
	}
	return 0;
}

/*
 * Whether an unbound MW can be reused as it is. The application learns its rkey
 * before the bind, and the MW's next bind would make that rkey valid.
 */
static bool is_reusable(const struct rs_rkey *rkey)
{
	return rkey->state == RS_RKEY_AWAITS_FRAME;
}

void rs_rkey_revoke(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	rkey->revoked = true;
	if (rkey->state == RS_RKEY_AWAITS_FRAME ||
	    rkey->state == RS_RKEY_AWAITS_QP)
		release(pools, rkey, is_reusable(rkey));
	if (rkey->state != RS_RKEY_OPEN)
		return;
	if (rkey->mw && !rs_rkey_is_mw2(rkey))
		post(pools, rkey, RS_RKEY_AWAITS_UNBIND);
	else if (rkey->mw && rkey->use == RS_RKEY_FOR_TRANSFER)
		rkey->state = RS_RKEY_AWAITS_INVALIDATION;
	else
		release(pools, rkey, false);
}

void rs_rkey_build_wr(struct rs_rkey *rkey, struct rs_send_wr *wr)
{
	struct ibv_mw_bind_info target = bind_target(rkey);

	if (rkey->state == RS_RKEY_AWAITS_INVALIDATION) {
		rs_wr_set_invalidate(wr, rkey->key);
		rkey->state = RS_RKEY_AWAITS_UNBIND;
		return;
	}
	rs_wr_set_bind(wr, rkey->mw->verbs, &target);
	rkey->state = rkey->state == RS_RKEY_AWAITS_FRAME ? RS_RKEY_OPEN :
							    RS_RKEY_AWAITS_BIND;
}

static void on_bound(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	rs_assert(rkey->state == RS_RKEY_AWAITS_BIND);
	rkey->state = RS_RKEY_OPEN;
	if (rkey->revoked)
		rs_rkey_revoke(pools, rkey);
}

static void on_invalidated(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	/* For type 2, verbs leaves this to us, and the next bind needs it. */
	rkey->mw->verbs->rkey = rkey->key;
	release(pools, rkey, true);
}

void rs_rkey_wr_done(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	if (rkey->state == RS_RKEY_AWAITS_UNBIND)
		on_invalidated(pools, rkey);
	else
		on_bound(pools, rkey);
}

void rs_rkey_invalidated(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	pools->counters.remote_invalidations++;
	on_invalidated(pools, rkey);
}

void rs_rkey_abandon(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	release(pools, rkey, is_reusable(rkey));
}

/* The timeout starts at the first empty poll, since polls may be far apart. */
static bool is_stuck(struct rs_mw_pool *windows)
{
	if (!windows->deadline)
		windows->deadline = rs_now() + STUCK_MSEC * RS_MSEC;
	return rs_now() > windows->deadline;
}

static void poll_bind_qp(struct rs_mr_pools *pools)
{
	struct rs_mw_pool *windows = &pools->windows;
	struct ibv_wc wc[POLL_BATCH];
	int count, done = 0;

	if (rs_list_empty(&windows->busy))
		return;
	count = rs_bind_qp_poll(&windows->bind_qp, wc, POLL_BATCH);
	for (; done < count && wc[done].status == IBV_WC_SUCCESS; done++)
		deliver((struct rs_mw *)(uintptr_t)wc[done].wr_id, true);
	windows->busy_count -= (unsigned int)done;
	if (done != count || (!count && is_stuck(windows)))
		restart_bind_qp(pools);
	else if (count)
		windows->deadline = 0;
	post_waiting(pools);
}

struct rs_rkey *rs_bind_done_next(struct rs_mr_pools *pools,
				  struct rs_bind_done *bind_done)
{
	if (rs_list_empty(&bind_done->completed))
		poll_bind_qp(pools);
	while (!rs_list_empty(&bind_done->completed)) {
		struct rs_mw *mw = rs_list_pop(&bind_done->completed,
					       struct rs_mw, link);
		struct rs_rkey *rkey = mw->rkey;

		bind_done->pending--;
		if (mw->succeeded && rkey->state == RS_RKEY_AWAITS_BIND) {
			on_bound(rkey->pools, rkey);
		} else {
			release(rkey->pools, rkey, mw->succeeded);
			if (!rkey->revoked)
				open_on_mr(rkey->pools, rkey);
		}
		if (!rs_rkey_busy(rkey))
			return rkey;
	}
	return NULL;
}

/*
 * An adapter answers within microseconds, and a yield on a busy processor costs
 * a time slice. Soft-RoCE may need this very processor to answer at all.
 */
static void pause_for_bind(struct rs_mr_pools *pools, uint64_t *since)
{
	bool is_soft = pools->device->limits.is_soft_roce;

	if (!*since)
		*since = rs_now();
	rs_unlock(&pools->lock);
	if (!is_soft && rs_now() - *since < RS_BIND_PATIENCE)
		rs_spin();
	else
		rs_yield();
	rs_lock(&pools->lock);
}

static void note_wait(struct rs_mr_pools *pools, uint64_t since)
{
	uint64_t now = rs_now();

	if (pools->device->limits.is_soft_roce &&
	    now - since > RS_BIND_PATIENCE)
		pools->windows.lags_until = now + LAG_MSEC * RS_MSEC;
}

/* Waits for the binds of @rkeys. Returns an error if any of them has failed. */
static int wait_for_binds(struct rs_mr_pools *pools,
			  struct rs_bind_done *bind_done, struct rs_rkey *rkeys,
			  size_t count)
{
	uint64_t since = 0;
	int err = 0;

	while (bind_done->pending) {
		const struct rs_rkey *rkey = rs_bind_done_next(pools,
							       bind_done);

		if (!rkey)
			pause_for_bind(pools, &since);
		else if (rkey->err)
			err = rkey->err;
	}
	if (since)
		note_wait(pools, since);
	for (size_t i = 0; i < count; i++)
		rkeys[i].bind_done = NULL;
	return err;
}

int rs_rkeys_open(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		  const struct iovec *pieces, size_t count, unsigned int access,
		  enum rs_rkey_use use)
{
	struct rs_bind_done bind_done;
	int err = 0, late_err;

	rs_bind_done_init(&bind_done);
	for (size_t i = 0; !err && i < count; i++) {
		rkeys[i].bind_done = &bind_done;
		err = rs_rkey_open(pools, &rkeys[i], rs_range_of(pieces[i]),
				   access, use);
	}
	late_err = wait_for_binds(pools, &bind_done, rkeys, count);
	if (err || late_err) {
		rs_rkeys_close(pools, rkeys, count);
		return err ? err : late_err;
	}
	for (struct rs_rkey *rkey = rkeys; rkey < rkeys + count; rkey++)
		rs_rkey_table_add(pools, &rkey->entry, &pools->device_keys,
				  rkey->key, rkey, 1);
	return 0;
}

int rs_rkey_open_table(struct rs_mr_pools *pools, struct rs_rkey *rkey,
		       struct rs_range range)
{
	struct rs_bind_done bind_done;
	int err, late_err;

	rs_bind_done_init(&bind_done);
	rkey->bind_done = &bind_done;
	err = rs_rkey_open(pools, rkey, range, IBV_ACCESS_REMOTE_READ,
			   RS_RKEY_FOR_TABLE);
	late_err = wait_for_binds(pools, &bind_done, rkey, 1);
	if (err || late_err)
		return err ? err : late_err;
	rs_rkey_table_add(pools, &rkey->entry, &pools->table_keys, rkey->key,
			  rkey, 1);
	return 0;
}

/* A mirror is an MR of its own, so that nothing has to wait for a bind. */
int rs_rkey_mirror(struct rs_mr_pools *pools, struct rs_mr_pools *other,
		   uint32_t *key)
{
	struct rs_rkey_entry *entry =
		rs_rkey_table_find(&pools->device_keys, *key) ?:
			rs_rkey_table_find(&pools->table_keys, *key);
	struct rs_rkey *rkey, *mirror;
	int err;

	if (!entry)
		return -EACCES;
	/* It is no scattered region's, as their keys do not fit in 32 bits. */
	rkey = rs_container_of(entry, struct rs_rkey, entry);
	for (mirror = rkey; mirror; mirror = mirror->mirror) {
		if (mirror->pools == other) {
			*key = mirror->key;
			return 0;
		}
	}

	mirror = malloc(sizeof(*mirror));
	if (!mirror)
		return -ENOMEM;
	*mirror = (struct rs_rkey){ .pools = other,
				    .use = rkey->use,
				    .range = rkey->range,
				    .access = rkey->access,
				    .mirror = rkey->mirror };
	err = open_on_mr(other, mirror);
	if (err) {
		free(mirror);
		return err;
	}
	rkey->mirror = mirror;
	*key = mirror->key;
	return 0;
}

static void close_mirrors(struct rs_rkey *rkey)
{
	while (rkey->mirror) {
		struct rs_rkey *mirror = rkey->mirror;

		rkey->mirror = mirror->mirror;
		rs_rkey_revoke(mirror->pools, mirror);
		free(mirror);
	}
}

/*
 * Soft-RoCE's unbind waits for a kernel thread, which may be queued behind all
 * of its traffic. Freeing the MW is more work, but only a system call. On an
 * adapter it is a slow command to the firmware, and mlx5 would reuse the index.
 */
static void revoke_if_lagging(struct rs_mr_pools *pools, struct rs_rkey *rkey)
{
	uint64_t until = pools->windows.lags_until;

	if (!until || rkey->state != RS_RKEY_OPEN || !rkey->mw ||
	    rs_rkey_is_mw2(rkey) || rs_now() >= until ||
	    !rs_mw_discard(rkey->mw))
		return;
	put_mr(pools, rkey);
	rkey->mw = NULL;
	rkey->state = RS_RKEY_DEAD;
}

void rs_rkeys_close(struct rs_mr_pools *pools, struct rs_rkey *rkeys,
		    size_t count)
{
	struct rs_bind_done bind_done;

	rs_bind_done_init(&bind_done);
	for (size_t i = 0; i < count; i++) {
		rkeys[i].bind_done = &bind_done;
		rs_rkey_table_remove(pools, &rkeys[i].entry);
		close_mirrors(&rkeys[i]);
		/* Several unbinds share one wait. */
		if (count == 1)
			revoke_if_lagging(pools, &rkeys[i]);
		rs_rkey_revoke(pools, &rkeys[i]);
	}
	wait_for_binds(pools, &bind_done, rkeys, count);
}
