/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Memory regions for local access. No operation needs a descriptor, so these
 * pin nothing: they serve applications that register whatever the mode.
 */
#include "fi/objects.h"

#define LOCAL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)

struct region {
	struct fid_mr fid;
	struct rs_fi_domain *domain;
};

static int region_close(struct fid *fid)
{
	struct region *region = rs_container_of(fid, struct region, fid.fid);

	rs_fi_domain_unuse(region->domain);
	free(region);
	return 0;
}

static struct fi_ops region_ops = RS_CLOSE_ONLY(region_close);

static int register_vector(struct fid *fid, const struct iovec *iov,
			   size_t count, uint64_t access, uint64_t offset,
			   uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr, void *context)
{
	struct region *region;

	if (flags)
		return -FI_EBADFLAGS;
	if (count > 1)
		return -FI_EINVAL;
	if (access & ~LOCAL_ACCESS)
		return -FI_EOPNOTSUPP;
	region = calloc(1, sizeof(*region));
	if (!region)
		return -FI_ENOMEM;
	region->fid.fid = (struct fid){ FI_CLASS_MR, context, &region_ops };
	region->fid.key = FI_KEY_NOTAVAIL;
	region->domain =
		rs_fi_domain_use(rs_container_of(fid, struct fid_domain, fid));
	*mr = &region->fid;
	return 0;
}

static int register_range(struct fid *fid, const void *buf, size_t len,
			  uint64_t access, uint64_t offset,
			  uint64_t requested_key, uint64_t flags,
			  struct fid_mr **mr, void *context)
{
	const struct iovec iov = { (void *)buf, len };

	return register_vector(fid, &iov, 1, access, offset, requested_key,
			       flags, mr, context);
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr,
			 uint64_t flags, struct fid_mr **mr)
{
	if (!attr)
		return -FI_EINVAL;
	return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access,
			       attr->offset, attr->requested_key, flags, mr,
			       attr->context);
}

struct fi_ops_mr rs_fi_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = register_range,
	.regv = register_vector,
	.regattr = register_attr,
};
