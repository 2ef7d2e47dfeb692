/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Completion queues. Reading one that is empty drives its endpoints. */
#include <stdio.h>

#include "fi/objects.h"

static struct rs_fi_cq *cq_of(struct fid_cq *fid)
{
	return rs_container_of(fid, struct rs_fi_cq, fid);
}

static inline struct rs_op *oldest(struct rs_fi_cq *cq)
{
	struct rs_list *done = &cq->queue.done;

	return rs_list_empty(done) ? NULL :
				     rs_list_first(done, struct rs_op, link);
}

static inline void consume(struct rs_fi_cq *cq, struct rs_op *op)
{
	rs_list_cut(&op->link);
	rs_pool_put(&cq->queue.ops, op);
}

static inline ssize_t take_entries(struct rs_fi_cq *cq, char *to, size_t count)
{
	struct rs_op *op = oldest(cq);
	size_t taken = 0;

	if (!op)
		return -FI_EAGAIN;
	if (op->err)
		return -FI_EAVAIL;
	for (; taken < count && op && !op->err; taken++, op = oldest(cq)) {
		/* With a constant size, the copy needs no call. */
		if (rs_likely(cq->entry_size == sizeof(op->entry)))
			memcpy(to, &op->entry, sizeof(op->entry));
		else
			memcpy(to, &op->entry, cq->entry_size);
		to += cq->entry_size;
		consume(cq, op);
	}
	return (ssize_t)taken;
}

/* While we hold the engine's lock, @side cannot leave the list. */
bool rs_fi_cq_visit(struct rs_fi_cq *cq, struct rs_fi_side *side,
		    void (*work)(struct rs_engine *engine))
{
	struct rs_engine *engine = &side->ep->core.engine;

	if (!rs_try_inner(&engine->lock))
		return false;
	rs_unlock_inner(&cq->queue.lock);
	work(engine);
	rs_lock_inner(&cq->queue.lock);
	rs_unlock_inner(&engine->lock);
	return true;
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	struct rs_fi_cq *cq = cq_of(fid);
	struct rs_fi_side *side;
	ssize_t taken;

	if (rs_unlikely(count && !buf))
		return -FI_EINVAL;
	rs_lock(&cq->queue.lock);
	if (!count || !oldest(cq))
		rs_list_for_each(side, &cq->drives, struct rs_fi_side, driven)
			rs_fi_cq_visit(cq, side, rs_engine_progress);
	taken = take_entries(cq, buf, count);
	rs_unlock(&cq->queue.lock);
	return taken;
}

/* We do not offer FI_SOURCE. */
static ssize_t without_sources(ssize_t taken, fi_addr_t *sources)
{
	for (ssize_t i = 0; sources && i < taken; i++)
		sources[i] = FI_ADDR_NOTAVAIL;
	return taken;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count,
			   fi_addr_t *sources)
{
	return without_sources(cq_read(fid, buf, count), sources);
}

static void name_culprit(const struct rs_op *op, struct fi_cq_err_entry *entry)
{
	/* For a caller that brings no room, or brings this back. */
	static _Thread_local struct rs_addr_text lent;
	size_t room = entry->err_data && entry->err_data != lent.text ?
			      entry->err_data_size :
			      0;

	entry->err_data_size = 0;
	if (!op->culprit.sa.sa_family) {
		if (room)
			*(char *)entry->err_data = '\0';
		else
			entry->err_data = NULL;
		return;
	}
	lent = rs_addr_format(&op->culprit);
	if (room)
		snprintf(entry->err_data, room, "%s", lent.text);
	else
		entry->err_data = lent.text;
	entry->err_data_size = strlen(entry->err_data) + 1;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry,
			  uint64_t flags)
{
	struct rs_fi_cq *cq = cq_of(fid);
	ssize_t taken = -FI_EAGAIN;
	struct rs_op *op;

	if (!entry)
		return -FI_EINVAL;
	rs_lock(&cq->queue.lock);
	op = oldest(cq);
	if (op && op->err) {
		/* Field by field: the entry's size depends on the caller. */
		memcpy(entry, &op->entry, sizeof(op->entry));
		entry->olen = op->overflow;
		entry->err = op->err;
		entry->prov_errno = op->err;
		name_culprit(op, entry);
		consume(cq, op);
		taken = 1;
	}
	rs_unlock(&cq->queue.lock);
	return taken;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count,
			    fi_addr_t *sources, const void *cond, int timeout)
{
	return without_sources(rs_fi_cq_sread(fid, buf, count, cond, timeout),
			       sources);
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno,
			       const void *err_data, char *buf, size_t len)
{
	static _Thread_local char text[128];
	const char *peer = err_data ? err_data : "";

	if (!buf || !len) {
		buf = text;
		len = sizeof(text);
	}
	snprintf(buf, len, "%s%s%s", fi_strerror(prov_errno),
		 *peer ? ", with peer " : "", peer);
	return buf;
}

static int cq_close(struct fid *fid)
{
	struct rs_fi_cq *cq = rs_container_of(fid, struct rs_fi_cq, fid.fid);

	if (cq->users)
		return -FI_EBUSY;
	rs_completions_close(&cq->queue);
	rs_fi_domain_unuse(cq->domain);
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cq_close,
	.control = rs_fi_cq_control,
	RS_UNSUPPORTED(fi_ops, bind),
	RS_UNSUPPORTED(fi_ops, ops_open),
};

static struct fi_ops_cq cq_ops = {
	.size = sizeof(struct fi_ops_cq),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = rs_fi_cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = rs_fi_cq_signal,
	.strerror = cq_strerror,
};

int rs_fi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		  struct fid_cq **fid, void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct rs_fi_domain *owner = rs_container_of(domain,
						     struct rs_fi_domain, fid);
	struct rs_fi_cq *cq;
	int err;

	if (!attr || attr->format >= RS_ARRAY_SIZE(entry_sizes))
		return -FI_EINVAL;
	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;
	if (attr->wait_obj != FI_WAIT_NONE &&
	    attr->wait_obj != FI_WAIT_UNSPEC && attr->wait_obj != FI_WAIT_FD &&
	    attr->wait_obj != FI_WAIT_YIELD) {
		rs_warn("a CQ's wait object must be FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_FD or FI_WAIT_YIELD\n");
		return -FI_ENOSYS;
	}
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	err = rs_completions_open(&cq->queue,
				  rs_domain_shared_mutex(&owner->core),
				  attr->wait_obj != FI_WAIT_NONE);
	if (err) {
		free(cq);
		return err;
	}

	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	cq->entry_size = entry_sizes[attr->format];

	cq->domain = rs_fi_domain_use(domain);

	rs_list_init(&cq->drives);
	cq->fid.fid = (struct fid){ FI_CLASS_CQ, context, &cq_fid_ops };
	cq->fid.ops = &cq_ops;
	*fid = &cq->fid;
	return 0;
}
