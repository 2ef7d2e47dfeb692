/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Counters. Reading one drives its endpoints. */
#include "base/os.h"
#include "fi/objects.h"

static struct rs_counter *core_of(struct fid_cntr *fid)
{
	return &rs_fi_object(fid, cntr)->core;
}

/* With the lock. The application knows what it has read or set itself. */
static void note_known(struct rs_counter *counter, const uint64_t *which)
{
	if (which == &counter->errors)
		rs_container_of(counter, struct rs_fi_cntr, core)
			->errors_known = *which;
}

static uint64_t read_value(struct rs_counter *counter, const uint64_t *which)
{
	uint64_t value;

	rs_lock(&counter->wait.lock);
	rs_wait_unwatch(&counter->wait);
	rs_wait_progress(&counter->wait);
	value = *which;
	note_known(counter, which);
	rs_unlock(&counter->wait.lock);
	return value;
}

static int change(struct rs_counter *counter, uint64_t *which, uint64_t value,
		  bool adds)
{
	rs_lock(&counter->wait.lock);
	rs_counter_set(counter, which, adds ? *which + value : value);
	note_known(counter, which);
	rs_unlock(&counter->wait.lock);
	return 0;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return read_value(core_of(fid), &core_of(fid)->successes);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	return read_value(core_of(fid), &core_of(fid)->errors);
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	return change(core_of(fid), &core_of(fid)->successes, value, true);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	return change(core_of(fid), &core_of(fid)->successes, value, false);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return change(core_of(fid), &core_of(fid)->errors, value, true);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return change(core_of(fid), &core_of(fid)->errors, value, false);
}

/*
 * An error may come between a call and the wait for it, so any that is news to
 * the application ends the wait. A caught signal does not. Without a wait
 * object it polls.
 */
static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	uint64_t deadline = rs_fi_deadline(timeout), errors;
	struct rs_counter *counter = core_of(fid);
	int err = 0;

	rs_lock(&counter->wait.lock);
	errors = rs_fi_object(fid, cntr)->errors_known;
	rs_wait_unwatch(&counter->wait);
	while (!err && counter->successes < threshold) {
		rs_wait_progress(&counter->wait);
		if (counter->successes >= threshold)
			break;
		if (counter->errors != errors)
			err = -FI_EAVAIL;
		else if (rs_now() >= deadline)
			err = -FI_ETIMEDOUT;
		else
			rs_wait_sleep(&counter->wait, deadline);
	}
	if (err == -FI_EAVAIL)
		note_known(counter, &counter->errors);
	rs_unlock(&counter->wait.lock);
	return err;
}

static bool cntr_has_news(struct rs_fi_waitable *waitable,
			  struct rs_fi_told *told)
{
	uint64_t changes = rs_fi_object(waitable->fid, cntr)->core.changes;

	if (changes != told->changes)
		rs_app_threads_clear(&told->threads);
	told->changes = changes;
	if (!changes || rs_app_thread_find(&told->threads))
		return false;
	/* Without memory, it is told again. */
	rs_app_thread_add(&told->threads);
	return true;
}

static int cntr_close(struct fid *fid)
{
	struct rs_fi_cntr *cntr = rs_fi_object(fid, cntr);
	int err = rs_fi_waitable_close(&cntr->waitable);

	if (err)
		return err;
	rs_fi_workers_unbind(cntr);
	rs_app_threads_clear(&cntr->waitable.told.threads);
	rs_wait_close(&cntr->core.wait);
	rs_fi_domain_unuse(cntr->domain);
	free(cntr);
	return 0;
}

static struct fi_ops cntr_fid_ops = RS_WAITABLE_OPS(cntr_close);

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int rs_fi_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		    struct fid_cntr **fid, void *context)
{
	int err = attr ? rs_fi_check_wait_obj(attr->wait_obj, attr->wait_set) :
			 -FI_EINVAL;
	struct rs_fi_cntr *cntr;

	if (err)
		return err;
	if (attr->events != FI_CNTR_EVENTS_COMP)
		return -FI_ENOSYS;
	if (attr->flags)
		return -FI_EBADFLAGS;
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){
		{ FI_CLASS_CNTR, context, &cntr_fid_ops }, &cntr_ops
	};
	cntr->waitable = (struct rs_fi_waitable){ .wait = &cntr->core.wait,
						  .fid = &cntr->fid.fid,
						  .has_news = cntr_has_news };
	cntr->domain = rs_fi_domain_use(domain);
	rs_list_init(&cntr->on_domain);
	rs_list_init(&cntr->waitable.told.threads);

	err = rs_wait_open(&cntr->core.wait,
			   rs_domain_shared_mutex(&cntr->domain->core),
			   attr->wait_obj != FI_WAIT_NONE);
	cntr->core.wait.wakes_all = true;
	if (!err)
		err = rs_fi_waitable_open(&cntr->waitable, attr->wait_obj,
					  attr->wait_set);
	if (err)
		cntr_close(&cntr->fid.fid);
	else
		*fid = &cntr->fid;
	return err;
}
