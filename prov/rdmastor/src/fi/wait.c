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
	HAS_ENTRIES,
	SIGNALLED
};

static enum verdict prepare_to_sleep(struct rs_fi_cq *cq)
{
	struct rs_completions *queue = &cq->queue;
	enum verdict verdict = MAY_SLEEP;

	rs_lock(&queue->lock);
	if (rs_list_empty(&queue->done) && !cq->signalled) {
		rs_completions_arm(queue);
		hand_over(cq);
	}
	if (!rs_list_empty(&queue->done)) {
		verdict = HAS_ENTRIES;
	} else if (cq->signalled) {
		verdict = SIGNALLED;
		cq->signalled = false;
	}
	rs_unlock(&queue->lock);
	return verdict;
}

int rs_fi_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	if (count < 0 || (count && !fids))
		return -FI_EINVAL;
	for (int i = 0; i < count; i++) {
		struct rs_fi_cq *cq;

		if (!fids[i] || fids[i]->fclass != FI_CLASS_CQ)
			return -FI_EINVAL;
		cq = rs_container_of(fids[i], struct rs_fi_cq, fid.fid);
		if (cq->queue.fd < 0)
			return -FI_EINVAL;
		if (prepare_to_sleep(cq) != MAY_SLEEP)
			return -FI_EAGAIN;
	}
	return 0;
}

ssize_t rs_fi_cq_sread(struct fid_cq *fid, void *buf, size_t count,
		       const void *cond, int timeout)
{
	uint64_t deadline = timeout < 0 ?
				    RS_NEVER :
				    rs_now() + (uint64_t)timeout * RS_MSEC;
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid);
	ssize_t taken;

	if (cq->queue.fd < 0)
		return -FI_ENOSYS;
	while ((taken = fi_cq_read(fid, buf, count)) == -FI_EAGAIN) {
		enum verdict verdict = prepare_to_sleep(cq);

		if (verdict == HAS_ENTRIES)
			continue;
		if (verdict == SIGNALLED || rs_now() >= deadline)
			break;
		rs_await_fd(cq->queue.fd, deadline);
	}
	return taken;
}

int rs_fi_cq_signal(struct fid_cq *fid)
{
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid);

	if (cq->queue.fd < 0)
		return -FI_ENOSYS;
	rs_lock(&cq->queue.lock);
	cq->signalled = true;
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
