/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The message calls, untagged and tagged. */
#include "fi/call.h"

RS_ALWAYS_INLINE ssize_t send_vector(struct fid_ep *fid,
				     const struct iovec *iov, void **desc,
				     size_t count, fi_addr_t dest, uint64_t tag,
				     uint64_t data, void *context,
				     uint64_t flags)
{
	struct rs_call call = { .iov = iov,
				.count = count,
				.region = rs_fi_region_of(desc, count),
				.tag = tag,
				.data = data,
				.context = context,
				.flags = flags };

	return rs_fi_send(fid, dest, &call);
}

RS_ALWAYS_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf,
				     size_t len, void *desc, fi_addr_t dest,
				     uint64_t tag, uint64_t data, void *context,
				     uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };

	return send_vector(fid, &iov, &desc, 1, dest, tag, data, context,
			   flags);
}

RS_ALWAYS_INLINE ssize_t recv_vector(struct fid_ep *fid,
				     const struct iovec *iov, void **desc,
				     size_t count, fi_addr_t source,
				     uint64_t tag, uint64_t ignore,
				     void *context, uint64_t flags)
{
	struct rs_call call = { .iov = iov,
				.count = count,
				.region = rs_fi_region_of(desc, count),
				.tag = tag,
				.ignore = ignore,
				.context = context,
				.flags = flags };

	return rs_fi_recv(fid, source, &call);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc,
			fi_addr_t source, void *context)
{
	const struct iovec iov = { buf, len };

	return recv_vector(fid, &iov, &desc, 1, source, 0, 0, context,
			   FI_MSG | rs_fi_rx_flags(fid));
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t source,
			 void *context)
{
	return recv_vector(fid, iov, desc, count, source, 0, 0, context,
			   FI_MSG | rs_fi_rx_flags(fid));
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg,
			   uint64_t flags)
{
	if (!msg)
		return -FI_EINVAL;
	if (flags & ~RS_RECV_FLAGS)
		return -FI_EBADFLAGS;
	return recv_vector(fid, msg->msg_iov, msg->desc, msg->iov_count,
			   msg->addr, 0, 0, msg->context,
			   FI_MSG | flags | rs_fi_ep_of(fid)->rx.forced_flags);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len,
			void *desc, fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, 0, 0, context,
			   FI_MSG | rs_fi_tx_flags(fid));
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t dest,
			 void *context)
{
	return send_vector(fid, iov, desc, count, dest, 0, 0, context,
			   FI_MSG | rs_fi_tx_flags(fid));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg,
			   uint64_t flags)
{
	bool is_raw = rs_fi_ep_of(fid)->kind == RS_ENGINE_RAW;

	if (!msg)
		return -FI_EINVAL;
	if (flags & ~(RS_SEND_FLAGS | (is_raw ? FI_RDMASTOR_INVALIDATE : 0)))
		return -FI_EBADFLAGS;
	return send_vector(fid, msg->msg_iov, msg->desc, msg->iov_count,
			   msg->addr, 0, msg->data, msg->context,
			   FI_MSG | flags | rs_fi_ep_of(fid)->tx.forced_flags);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len,
			  fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, dest, 0, 0, NULL,
			   FI_MSG | FI_INJECT);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len,
			    void *desc, uint64_t data, fi_addr_t dest,
			    void *context)
{
	return send_buffer(fid, buf, len, desc, dest, 0, data, context,
			   FI_MSG | FI_REMOTE_CQ_DATA | rs_fi_tx_flags(fid));
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len,
			      uint64_t data, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, dest, 0, data, NULL,
			   FI_MSG | FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_msg rs_fi_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len,
			   void *desc, fi_addr_t source, uint64_t tag,
			   uint64_t ignore, void *context)
{
	const struct iovec iov = { buf, len };

	return recv_vector(fid, &iov, &desc, 1, source, tag, ignore, context,
			   FI_TAGGED | (rs_fi_rx_flags(fid) & ~FI_MULTI_RECV));
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t source,
			    uint64_t tag, uint64_t ignore, void *context)
{
	return recv_vector(fid, iov, desc, count, source, tag, ignore, context,
			   FI_TAGGED | (rs_fi_rx_flags(fid) & ~FI_MULTI_RECV));
}

static ssize_t tagged_recvmsg(struct fid_ep *fid,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	uint64_t probe = flags & RS_PROBE_FLAGS;
	bool takes_claim = probe & FI_CLAIM && !(probe & FI_PEEK);

	if (!msg || (probe & FI_CLAIM && !msg->context))
		return -FI_EINVAL;
	/*
	 * Some callers pass FI_REMOTE_CQ_DATA to say that they want the data.
	 */
	if (flags & ~(RS_RECV_FLAGS | RS_PROBE_FLAGS | FI_REMOTE_CQ_DATA) ||
	    flags & FI_MULTI_RECV || probe == FI_DISCARD ||
	    probe == RS_PROBE_FLAGS)
		return -FI_EBADFLAGS;

	/*
	 * A claim goes by its context alone; a peek or discard has no buffer.
	 */
	return recv_vector(fid, msg->msg_iov, msg->desc,
			   probe & (FI_PEEK | FI_DISCARD) ? 0 : msg->iov_count,
			   takes_claim ? FI_ADDR_UNSPEC : msg->addr, msg->tag,
			   msg->ignore, msg->context,
			   FI_TAGGED | flags |
				   rs_fi_ep_of(fid)->rx.forced_flags);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len,
			   void *desc, fi_addr_t dest, uint64_t tag,
			   void *context)
{
	return send_buffer(fid, buf, len, desc, dest, tag, 0, context,
			   FI_TAGGED | rs_fi_tx_flags(fid));
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t dest,
			    uint64_t tag, void *context)
{
	return send_vector(fid, iov, desc, count, dest, tag, 0, context,
			   FI_TAGGED | rs_fi_tx_flags(fid));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (!msg)
		return -FI_EINVAL;
	if (flags & ~RS_SEND_FLAGS)
		return -FI_EBADFLAGS;
	return send_vector(fid, msg->msg_iov, msg->desc, msg->iov_count,
			   msg->addr, msg->tag, msg->data, msg->context,
			   FI_TAGGED | flags |
				   rs_fi_ep_of(fid)->tx.forced_flags);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len,
			     fi_addr_t dest, uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, dest, tag, 0, NULL,
			   FI_TAGGED | FI_INJECT);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len,
			       void *desc, uint64_t data, fi_addr_t dest,
			       uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, tag, data, context,
			   FI_TAGGED | FI_REMOTE_CQ_DATA | rs_fi_tx_flags(fid));
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf,
				 size_t len, uint64_t data, fi_addr_t dest,
				 uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, dest, tag, data, NULL,
			   FI_TAGGED | FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_tagged rs_fi_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
