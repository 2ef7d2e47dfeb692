/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The atomic calls. */
#include "proto/atomic.h"

#include "fi/call.h"

enum form {
	BASE,
	FETCH,
	COMPARE
};

struct elements {
	const struct fi_ioc *pieces;
	size_t count;
};

/* What every call comes down to. */
struct request {
	enum form form;
	struct fi_msg_atomic msg;
	struct elements compares;
	struct elements results;
	uint64_t flags;
};

/* Gives the size of an element, and how many one call can take. */
static int look_up(enum form form, enum fi_datatype type, enum fi_op op,
		   struct fi_atomic_attr *attr)
{
	size_t size = rs_arith_size(type, op);

	if (!size || rs_arith_compares(op) != (form == COMPARE) ||
	    (op == FI_ATOMIC_READ && form == BASE))
		return -FI_EOPNOTSUPP;
	attr->size = size;
	attr->count = RS_ATOMIC_BYTES / size / (form == COMPARE ? 2 : 1);
	return 0;
}

int rs_fi_query_atomic(struct fid_domain *domain, enum fi_datatype type,
		       enum fi_op op, struct fi_atomic_attr *attr,
		       uint64_t flags)
{
	if (flags & FI_TAGGED || rs_fi_object(domain, domain)->is_raw)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	if (!attr)
		return -FI_EINVAL;
	if (flags == FI_COMPARE_ATOMIC)
		return look_up(COMPARE, type, op, attr);
	return look_up(flags ? FETCH : BASE, type, op, attr);
}

/* Turns pieces that must hold @count elements of @size into bytes. */
static bool to_bytes(struct elements from, size_t count, size_t size,
		     struct rs_iov *iov)
{
	struct iovec pieces[RS_IOV_LIMIT];

	if (from.count > RS_IOV_LIMIT || (from.count && !from.pieces))
		return false;
	for (size_t i = 0; i < from.count; i++) {
		if (from.pieces[i].count > count ||
		    (from.pieces[i].count && !from.pieces[i].addr))
			return false;
		count -= from.pieces[i].count;
		pieces[i] = (struct iovec){ from.pieces[i].addr,
					    from.pieces[i].count * size };
	}
	rs_iov_set(iov, pieces, from.count);
	return !count;
}

static int check(const struct rs_fi_ep *ep, const struct request *request,
		 struct rs_atomic_call *atomic, struct rs_iov *results)
{
	const struct fi_msg_atomic *msg = &request->msg;
	const struct elements operands = { msg->msg_iov, msg->iov_count };
	struct fi_atomic_attr attr;
	size_t count = 0;
	int err = look_up(request->form, msg->datatype, msg->op, &attr);

	if (err)
		return err;
	if (msg->rma_iov_count > RS_ATOMIC_TARGETS ||
	    (msg->rma_iov_count && !msg->rma_iov))
		return -FI_EINVAL;
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		if (msg->rma_iov[i].count > attr.count - count)
			return -FI_EMSGSIZE;
		count += msg->rma_iov[i].count;
	}
	if (request->flags & FI_INJECT && count * attr.size > ep->inject_size)
		return -FI_EMSGSIZE;

	*atomic = (struct rs_atomic_call){ .type = msg->datatype,
					   .op = msg->op,
					   .targets = msg->rma_iov,
					   .target_count = msg->rma_iov_count };
	if ((msg->op != FI_ATOMIC_READ &&
	     !to_bytes(operands, count, attr.size, &atomic->operands)) ||
	    (request->form == COMPARE &&
	     !to_bytes(request->compares, count, attr.size,
		       &atomic->compares)) ||
	    (request->form != BASE &&
	     !to_bytes(request->results, count, attr.size, results)))
		return -FI_EINVAL;
	return 0;
}

static ssize_t submit(struct fid_ep *fid, const struct request *request)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	struct rs_atomic_call atomic;
	struct rs_iov results = { 0 };
	struct rs_call call;
	int err;

	if (!(ep->tx.allowed & FI_ATOMIC))
		return ep->enabled ? -FI_EOPNOTSUPP : -FI_EOPBADSTATE;
	err = check(ep, request, &atomic, &results);
	if (err)
		return err;
	call = (struct rs_call){
		.ep = &ep->core,
		.iov = results.piece,
		.count = results.count,
		.data = request->msg.data,
		.context = request->msg.context,
		.flags = (request->flags & ~FI_INJECT) |
			 (request->form == BASE ? 0 : FI_READ),
	};

	rs_lock(&ep->proto->worker.lock);
	err = rs_fi_find_peer(ep, request->msg.addr, &call.peer);
	if (!err)
		err = rs_ep_atomic(ep->proto, &call, &atomic);
	rs_unlock(&ep->proto->worker.lock);
	return err;
}

static ssize_t submit_msg(struct fid_ep *fid, struct request request,
			  const struct fi_msg_atomic *msg)
{
	if (!msg)
		return -FI_EINVAL;
	if (request.flags & ~RS_SEND_FLAGS)
		return -FI_EBADFLAGS;
	request.msg = *msg;
	request.flags |= rs_fi_ep_of(fid)->tx.forced_flags;
	return submit(fid, &request);
}

/* For the calls whose far side is one range, as long as the near side. */
static ssize_t submit_range(struct fid_ep *fid, struct request request,
			    uint64_t addr, uint64_t key)
{
	struct elements near = { request.msg.msg_iov, request.msg.iov_count };
	struct fi_rma_ioc range = { .addr = addr, .key = key };

	if (request.msg.op == FI_ATOMIC_READ)
		near = request.results;
	if (near.pieces && near.count <= RS_IOV_LIMIT)
		for (size_t i = 0; i < near.count; i++)
			range.count += near.pieces[i].count;
	request.msg.rma_iov = &range;
	request.msg.rma_iov_count = 1;
	return submit(fid, &request);
}

static struct request make(struct fid_ep *fid, enum form form,
			   struct elements operands, fi_addr_t dest,
			   enum fi_datatype type, enum fi_op op, void *context)
{
	return (struct request){ .form = form,
				 .msg = { .msg_iov = operands.pieces,
					  .iov_count = operands.count,
					  .addr = dest,
					  .datatype = type,
					  .op = op,
					  .context = context },
				 .flags = rs_fi_tx_flags(fid) };
}

static ssize_t base_vector(struct fid_ep *fid, const struct fi_ioc *iov,
			   void **desc, size_t count, fi_addr_t dest,
			   uint64_t addr, uint64_t key, enum fi_datatype type,
			   enum fi_op op, void *context)
{
	return submit_range(fid,
			    make(fid, BASE, (struct elements){ iov, count },
				 dest, type, op, context),
			    addr, key);
}

static ssize_t base_buffer(struct fid_ep *fid, const void *buf, size_t count,
			   void *desc, fi_addr_t dest, uint64_t addr,
			   uint64_t key, enum fi_datatype type, enum fi_op op,
			   void *context)
{
	const struct fi_ioc operands = { (void *)buf, count };

	return base_vector(fid, &operands, NULL, 1, dest, addr, key, type, op,
			   context);
}

static ssize_t base_inject(struct fid_ep *fid, const void *buf, size_t count,
			   fi_addr_t dest, uint64_t addr, uint64_t key,
			   enum fi_datatype type, enum fi_op op)
{
	const struct fi_ioc operands = { (void *)buf, count };
	struct request request = make(fid, BASE,
				      (struct elements){ &operands, 1 }, dest,
				      type, op, NULL);

	request.flags = FI_INJECT;
	return submit_range(fid, request, addr, key);
}

static ssize_t base_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			uint64_t flags)
{
	return submit_msg(fid, (struct request){ .form = BASE, .flags = flags },
			  msg);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov,
			    void **desc, size_t count, struct fi_ioc *results,
			    void **result_desc, size_t result_count,
			    fi_addr_t dest, uint64_t addr, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context)
{
	struct request request = make(fid, FETCH,
				      (struct elements){ iov, count }, dest,
				      type, op, context);

	request.results = (struct elements){ results, result_count };
	return submit_range(fid, request, addr, key);
}

static ssize_t fetch_buffer(struct fid_ep *fid, const void *buf, size_t count,
			    void *desc, void *result, void *result_desc,
			    fi_addr_t dest, uint64_t addr, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context)
{
	struct fi_ioc operands = { (void *)buf, count },
		      results = { result, count };

	return fetch_vector(fid, &operands, NULL, 1, &results, NULL, 1, dest,
			    addr, key, type, op, context);
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			 struct fi_ioc *results, void **result_desc,
			 size_t result_count, uint64_t flags)
{
	return submit_msg(
		fid,
		(struct request){ .form = FETCH,
				  .results = { results, result_count },
				  .flags = flags },
		msg);
}

static ssize_t
compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
	       size_t count, const struct fi_ioc *compares, void **compare_desc,
	       size_t compare_count, struct fi_ioc *results, void **result_desc,
	       size_t result_count, fi_addr_t dest, uint64_t addr, uint64_t key,
	       enum fi_datatype type, enum fi_op op, void *context)
{
	struct request request = make(fid, COMPARE,
				      (struct elements){ iov, count }, dest,
				      type, op, context);

	request.compares = (struct elements){ compares, compare_count };
	request.results = (struct elements){ results, result_count };
	return submit_range(fid, request, addr, key);
}

static ssize_t compare_buffer(struct fid_ep *fid, const void *buf, size_t count,
			      void *desc, const void *compare,
			      void *compare_desc, void *result,
			      void *result_desc, fi_addr_t dest, uint64_t addr,
			      uint64_t key, enum fi_datatype type,
			      enum fi_op op, void *context)
{
	struct fi_ioc operands = { (void *)buf, count },
		      results = { result, count };
	const struct fi_ioc compares = { (void *)compare, count };

	return compare_vector(fid, &operands, NULL, 1, &compares, NULL, 1,
			      &results, NULL, 1, dest, addr, key, type, op,
			      context);
}

static ssize_t compare_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compares, void **compare_desc,
			   size_t compare_count, struct fi_ioc *results,
			   void **result_desc, size_t result_count,
			   uint64_t flags)
{
	return submit_msg(
		fid,
		(struct request){ .form = COMPARE,
				  .compares = { compares, compare_count },
				  .results = { results, result_count },
				  .flags = flags },
		msg);
}

static int give_count(struct fid_ep *fid, enum form form, enum fi_datatype type,
		      enum fi_op op, size_t *count)
{
	struct fi_atomic_attr attr;
	int err = rs_fi_ep_of(fid)->kind == RS_EP_RAW ?
			  -FI_EOPNOTSUPP :
			  look_up(form, type, op, &attr);

	if (!err && count)
		*count = attr.count;
	return err;
}

static int base_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		      size_t *count)
{
	return give_count(fid, BASE, type, op, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		       size_t *count)
{
	return give_count(fid, FETCH, type, op, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype type,
			 enum fi_op op, size_t *count)
{
	return give_count(fid, COMPARE, type, op, count);
}

struct fi_ops_atomic rs_fi_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = base_buffer,
	.writev = base_vector,
	.writemsg = base_msg,
	.inject = base_inject,
	.readwrite = fetch_buffer,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare_buffer,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = base_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
