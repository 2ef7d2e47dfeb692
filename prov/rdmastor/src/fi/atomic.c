/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The atomic calls. */
#include "proto/atomic.h"

#include "fi/call.h"

enum form {
	BASE,
	FETCH,
	COMPARE
};

struct ioc_vec {
	const struct fi_ioc *ioc;
	size_t count;
};

/* A call's local buffers. Those that its form does not have are unused. */
struct buffers {
	enum form form;
	struct ioc_vec operands;
	struct ioc_vec compares;
	struct ioc_vec results;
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

/* Converts @from to bytes. Fails unless it has @count elements of @size. */
static bool to_bytes(struct ioc_vec from, size_t count, size_t size,
		     struct rs_iov *iov)
{
	struct iovec pieces[RS_IOV_LIMIT];

	if (from.count > RS_IOV_LIMIT || (from.count && !from.ioc))
		return false;
	for (size_t i = 0; i < from.count; i++) {
		if (from.ioc[i].count > count ||
		    (from.ioc[i].count && !from.ioc[i].addr))
			return false;
		count -= from.ioc[i].count;
		pieces[i] = (struct iovec){ from.ioc[i].addr,
					    from.ioc[i].count * size };
	}
	rs_iov_set(iov, pieces, from.count);
	return !count;
}

static int check(const struct rs_fi_ep *ep, const struct buffers *buffers,
		 const struct fi_msg_atomic *msg, uint64_t flags,
		 struct rs_atomic_call *atomic, struct rs_iov *results)
{
	struct fi_atomic_attr attr;
	size_t count = 0;
	int err = look_up(buffers->form, msg->datatype, msg->op, &attr);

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
	if (flags & FI_INJECT && count * attr.size > ep->inject_size)
		return -FI_EMSGSIZE;

	*atomic = (struct rs_atomic_call){ .type = msg->datatype,
					   .op = msg->op,
					   .targets = msg->rma_iov,
					   .target_count = msg->rma_iov_count };
	if ((msg->op != FI_ATOMIC_READ &&
	     !to_bytes(buffers->operands, count, attr.size,
		       &atomic->operands)) ||
	    (buffers->form == COMPARE &&
	     !to_bytes(buffers->compares, count, attr.size,
		       &atomic->compares)) ||
	    (buffers->form != BASE &&
	     !to_bytes(buffers->results, count, attr.size, results)))
		return -FI_EINVAL;
	return 0;
}

static ssize_t submit(struct fid_ep *fid, const struct buffers *buffers,
		      const struct fi_msg_atomic *msg, uint64_t flags)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	struct rs_atomic_call atomic;
	struct rs_iov results = { 0 };
	struct rs_call call = { .ep = &ep->core,
				.iov = results.piece,
				.data = msg->data,
				.context = msg->context,
				.flags = flags & ~FI_INJECT };
	int err;

	if (!(ep->tx.allowed & FI_ATOMIC))
		return ep->enabled ? -FI_EOPNOTSUPP : -FI_EOPBADSTATE;
	err = check(ep, buffers, msg, flags, &atomic, &results);
	if (err)
		return err;
	call.count = results.count;
	if (buffers->form != BASE)
		call.flags |= FI_READ;

	rs_guard_worker(ep);
	err = rs_fi_find_peer(ep, msg->addr, &call.peer);
	return err ?: rs_ep_atomic(ep->proto, &call, &atomic);
}

/* For the calls that take their operands from @msg. */
static ssize_t submit_msg(struct fid_ep *fid, struct buffers buffers,
			  const struct fi_msg_atomic *msg, uint64_t flags)
{
	if (!msg)
		return -FI_EINVAL;
	if (flags & ~RS_SEND_FLAGS)
		return -FI_EBADFLAGS;
	buffers.operands = (struct ioc_vec){ msg->msg_iov, msg->iov_count };
	return submit(fid, &buffers, msg,
		      flags | rs_fi_ep_of(fid)->tx.forced_flags);
}

/* For the calls that name one remote range, as long as the local buffers. */
static ssize_t submit_range(struct fid_ep *fid, const struct buffers *buffers,
			    fi_addr_t dest, uint64_t addr, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context,
			    uint64_t flags)
{
	struct ioc_vec local = op == FI_ATOMIC_READ ? buffers->results :
						      buffers->operands;
	struct fi_rma_ioc range = { .addr = addr, .key = key };
	const struct fi_msg_atomic msg = { .addr = dest,
					   .rma_iov = &range,
					   .rma_iov_count = 1,
					   .datatype = type,
					   .op = op,
					   .context = context };

	if (local.ioc && local.count <= RS_IOV_LIMIT)
		for (size_t i = 0; i < local.count; i++)
			range.count += local.ioc[i].count;
	return submit(fid, buffers, &msg, flags);
}

static ssize_t base_vector(struct fid_ep *fid, const struct fi_ioc *iov,
			   void **desc, size_t count, fi_addr_t dest,
			   uint64_t addr, uint64_t key, enum fi_datatype type,
			   enum fi_op op, void *context)
{
	const struct buffers buffers = { BASE, .operands = { iov, count } };

	return submit_range(fid, &buffers, dest, addr, key, type, op, context,
			    rs_fi_tx_flags(fid));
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
	const struct buffers buffers = { BASE, .operands = { &operands, 1 } };

	return submit_range(fid, &buffers, dest, addr, key, type, op, NULL,
			    FI_INJECT);
}

static ssize_t base_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			uint64_t flags)
{
	return submit_msg(fid, (struct buffers){ .form = BASE }, msg, flags);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov,
			    void **desc, size_t count, struct fi_ioc *results,
			    void **result_desc, size_t result_count,
			    fi_addr_t dest, uint64_t addr, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context)
{
	const struct buffers buffers = { FETCH, .operands = { iov, count },
					 .results = { results, result_count } };

	return submit_range(fid, &buffers, dest, addr, key, type, op, context,
			    rs_fi_tx_flags(fid));
}

static ssize_t fetch_buffer(struct fid_ep *fid, const void *buf, size_t count,
			    void *desc, void *result, void *result_desc,
			    fi_addr_t dest, uint64_t addr, uint64_t key,
			    enum fi_datatype type, enum fi_op op, void *context)
{
	const struct fi_ioc operands = { (void *)buf, count };
	struct fi_ioc results = { result, count };

	return fetch_vector(fid, &operands, NULL, 1, &results, NULL, 1, dest,
			    addr, key, type, op, context);
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			 struct fi_ioc *results, void **result_desc,
			 size_t result_count, uint64_t flags)
{
	const struct buffers buffers = { FETCH,
					 .results = { results, result_count } };

	return submit_msg(fid, buffers, msg, flags);
}

static ssize_t
compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
	       size_t count, const struct fi_ioc *compares, void **compare_desc,
	       size_t compare_count, struct fi_ioc *results, void **result_desc,
	       size_t result_count, fi_addr_t dest, uint64_t addr, uint64_t key,
	       enum fi_datatype type, enum fi_op op, void *context)
{
	const struct buffers buffers = { COMPARE, .operands = { iov, count },
					 .compares = { compares,
						       compare_count },
					 .results = { results, result_count } };

	return submit_range(fid, &buffers, dest, addr, key, type, op, context,
			    rs_fi_tx_flags(fid));
}

static ssize_t compare_buffer(struct fid_ep *fid, const void *buf, size_t count,
			      void *desc, const void *compare,
			      void *compare_desc, void *result,
			      void *result_desc, fi_addr_t dest, uint64_t addr,
			      uint64_t key, enum fi_datatype type,
			      enum fi_op op, void *context)
{
	const struct fi_ioc operands = { (void *)buf, count };
	const struct fi_ioc compares = { (void *)compare, count };
	struct fi_ioc results = { result, count };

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
	const struct buffers buffers = {
		COMPARE, .compares = { compares, compare_count },
		.results = { results, result_count }
	};

	return submit_msg(fid, buffers, msg, flags);
}

static int max_count(struct fid_ep *fid, enum form form, enum fi_datatype type,
		     enum fi_op op, size_t *count)
{
	struct fi_atomic_attr attr;
	int err = rs_fi_ep_of(fid)->type == RS_EP_RAW ?
			  -FI_EOPNOTSUPP :
			  look_up(form, type, op, &attr);

	if (!err && count)
		*count = attr.count;
	return err;
}

static int base_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		      size_t *count)
{
	return max_count(fid, BASE, type, op, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
		       size_t *count)
{
	return max_count(fid, FETCH, type, op, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype type,
			 enum fi_op op, size_t *count)
{
	return max_count(fid, COMPARE, type, op, count);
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
