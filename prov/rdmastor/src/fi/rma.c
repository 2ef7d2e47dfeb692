/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The read and write calls. */
#include "proto/rma.h"
#include "fi/call.h"

#define READ_FLAGS ((RS_TX_OP_FLAGS & ~FI_INJECT) | FI_MORE | FI_FENCE)

static bool rma_iov_covers(const struct fi_msg_rma *msg, size_t len)
{
	if (msg->rma_iov_count > RS_RMA_IOV_LIMIT ||
	    (msg->rma_iov_count && !msg->rma_iov))
		return false;
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		if (msg->rma_iov[i].len > len)
			return false;
		len -= msg->rma_iov[i].len;
	}
	return !len;
}

static ssize_t transfer(struct fid_ep *fid, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	struct rs_call call = { .ep = &ep->core,
				.iov = msg->msg_iov,
				.count = msg->iov_count,
				.region = rs_fi_region_of(msg->desc,
							  msg->iov_count),
				.data = msg->data,
				.context = msg->context,
				.flags = flags };
	struct rs_remote remote = { .segments = msg->rma_iov,
				    .count = msg->rma_iov_count };
	size_t len;
	int err = rs_fi_check_tx(ep, &call, &len);

	if (err)
		return err;
	if (!rma_iov_covers(msg, len))
		return -FI_EINVAL;
	if (ep->type == RS_EP_RAW)
		return rs_fi_raw_transmit(ep, &call, len, &remote);

	rs_guard_worker(ep);
	err = rs_fi_find_peer(ep, msg->addr, &call.peer);
	return err ?: rs_ep_rma(ep->proto, &call, &remote);
}

/* For the calls that name one remote range, as long as the local buffers. */
static ssize_t transfer_range(struct fid_ep *fid, const struct iovec *iov,
			      void **desc, size_t count, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key,
			      void *context, uint64_t flags)
{
	struct fi_rma_iov range = { .addr = addr, .key = key };
	const struct fi_msg_rma msg = { .msg_iov = iov,
					.desc = desc,
					.iov_count = count,
					.addr = peer,
					.rma_iov = &range,
					.rma_iov_count = 1,
					.context = context,
					.data = data };

	if (iov && count <= RS_IOV_LIMIT)
		for (size_t i = 0; i < count; i++)
			range.len += iov[i].iov_len;
	return transfer(fid, &msg, flags);
}

static ssize_t write_buffer(struct fid_ep *fid, const void *buf, size_t len,
			    void *desc, uint64_t data, fi_addr_t dest,
			    uint64_t addr, uint64_t key, void *context,
			    uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };

	return transfer_range(fid, &iov, &desc, 1, data, dest, addr, key,
			      context, FI_WRITE | flags);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t source,
			 uint64_t addr, uint64_t key, void *context)
{
	return transfer_range(fid, iov, desc, count, 0, source, addr, key,
			      context,
			      FI_READ | (rs_fi_tx_flags(fid) & READ_FLAGS));
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc,
			fi_addr_t source, uint64_t addr, uint64_t key,
			void *context)
{
	const struct iovec iov = { buf, len };

	return rma_readv(fid, &iov, &desc, 1, source, addr, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	if (!msg)
		return -FI_EINVAL;
	if (flags & ~READ_FLAGS)
		return -FI_EBADFLAGS;
	return transfer(fid, msg,
			FI_READ | flags | rs_fi_ep_of(fid)->tx.forced_flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len,
			 void *desc, fi_addr_t dest, uint64_t addr,
			 uint64_t key, void *context)
{
	return write_buffer(fid, buf, len, desc, 0, dest, addr, key, context,
			    rs_fi_tx_flags(fid));
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t dest,
			  uint64_t addr, uint64_t key, void *context)
{
	return transfer_range(fid, iov, desc, count, 0, dest, addr, key,
			      context, FI_WRITE | rs_fi_tx_flags(fid));
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	if (!msg)
		return -FI_EINVAL;
	if (flags & ~RS_SEND_FLAGS)
		return -FI_EBADFLAGS;
	return transfer(fid, msg,
			FI_WRITE | flags | rs_fi_ep_of(fid)->tx.forced_flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len,
			  fi_addr_t dest, uint64_t addr, uint64_t key)
{
	return write_buffer(fid, buf, len, NULL, 0, dest, addr, key, NULL,
			    FI_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len,
			     void *desc, uint64_t data, fi_addr_t dest,
			     uint64_t addr, uint64_t key, void *context)
{
	return write_buffer(fid, buf, len, desc, data, dest, addr, key, context,
			    FI_REMOTE_CQ_DATA | rs_fi_tx_flags(fid));
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len,
			      uint64_t data, fi_addr_t dest, uint64_t addr,
			      uint64_t key)
{
	return write_buffer(fid, buf, len, NULL, data, dest, addr, key, NULL,
			    FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_rma rs_fi_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
