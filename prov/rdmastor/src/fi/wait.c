/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Sleeping on a completion queue. While the application sleeps, the service
 * thread makes progress for its endpoints. So one descriptor, which only says
 * that there is something to read, covers connections, credits, timers and
 * READs alike.
 */
#include "base/os.h"
#include "fi/objects.h"

static void hand_over(struct rs_fi_cq *cq)
{
	struct rs_fi_side *side;

	rs_list_for_each(side, &cq->drives, struct rs_fi_side, driven)
		/* The thread will see for itself that the queue is armed. */
		if (!rs_fi_cq_visit(cq, side, rs_engine_hand_over))
			rs_worker_wake(cq->domain->core.service);
}

enum verdict {
	MAY_SLEEP,
	LOOK_AGAIN,
	SIGNALLED
};

/* With the queue's lock. */
static enum verdict prepare_to_sleep(struct rs_fi_cq *cq)
{
	struct rs_completions *queue = &cq->queue;

	/* Arming empties the descriptor, which those being woken still need. */
	if (rs_list_empty(&queue->done) && !cq->signalled && !cq->waking) {
		rs_completions_arm(queue);
		hand_over(cq);
	}
	if (!rs_list_empty(&queue->done) || cq->waking)
		return LOOK_AGAIN;
	if (!cq->signalled)
		return MAY_SLEEP;
	cq->signalled = false;
	return SIGNALLED;
}

int rs_fi_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	if (count < 0 || (count && !fids))
		return -FI_EINVAL;
	for (int i = 0; i < count; i++) {
		enum verdict verdict;
		struct rs_fi_cq *cq;

		if (!fids[i] || fids[i]->fclass != FI_CLASS_CQ)
			return -FI_EINVAL;
		cq = rs_container_of(fids[i], struct rs_fi_cq, fid.fid);
		if (cq->queue.fd < 0)
			return -FI_EINVAL;
		rs_lock(&cq->queue.lock);
		cq->has_tried_wait = true;
		verdict = prepare_to_sleep(cq);
		rs_unlock(&cq->queue.lock);
		if (verdict != MAY_SLEEP)
			return -FI_EAGAIN;
	}
	return 0;
}

/* Sleeps once. Returns false if the wait is over, with nothing to read. */
static bool doze(struct rs_fi_cq *cq, uint64_t signals, uint64_t deadline)
{
	enum verdict verdict = SIGNALLED;

	rs_lock(&cq->queue.lock);
	if (cq->signals == signals)
		verdict = prepare_to_sleep(cq);
	rs_unlock(&cq->queue.lock);
	if (verdict == SIGNALLED || rs_now() >= deadline)
		return verdict == LOOK_AGAIN;
	if (verdict == MAY_SLEEP)
		rs_await_fd(cq->queue.fd, deadline);
	return true;
}

ssize_t rs_fi_cq_sread(struct fid_cq *fid, void *buf, size_t count,
		       const void *cond, int timeout)
{
	uint64_t deadline = timeout < 0 ?
				    RS_NEVER :
				    rs_now() + (uint64_t)timeout * RS_MSEC;
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid);
	uint64_t signals;
	ssize_t taken;

	if (cq->queue.fd < 0)
		return -FI_ENOSYS;
	taken = fi_cq_read(fid, buf, count);
	if (taken != -FI_EAGAIN)
		return taken;

	rs_lock(&cq->queue.lock);
	signals = cq->signals;
	cq->sleepers++;
	rs_unlock(&cq->queue.lock);
	while (taken == -FI_EAGAIN && doze(cq, signals, deadline))
		taken = fi_cq_read(fid, buf, count);

	rs_lock(&cq->queue.lock);
	cq->waking -= cq->signals != signals;
	/* A signal is not spent on a thread that leaves with entries anyway. */
	if (cq->signals != signals && taken != -FI_EAGAIN)
		cq->signalled = true;
	/* Or the service thread would go on standing in for nobody. */
	if (!--cq->sleepers && !cq->has_tried_wait)
		atomic_store(&cq->queue.armed, false);
	rs_unlock(&cq->queue.lock);
	return taken;
}

int rs_fi_cq_signal(struct fid_cq *fid)
{
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid);

	if (cq->queue.fd < 0)
		return -FI_ENOSYS;
	rs_lock(&cq->queue.lock);
	cq->signalled |= cq->waking == cq->sleepers;
	cq->waking = cq->sleepers;
	cq->signals++;
	rs_completions_ring(&cq->queue);
	rs_unlock(&cq->queue.lock);
	return 0;
}

int rs_fi_cq_control(struct fid *fid, int command, void *arg)
{
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid.fid);

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg = cq->queue.fd < 0 ? FI_WAIT_NONE :
							      FI_WAIT_FD;
	else if (cq->queue.fd < 0)
		return -FI_ENODATA;
	else
		*(int *)arg = cq->queue.fd;
	return 0;
}
