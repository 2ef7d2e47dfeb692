/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The library's one exported symbol, and the fabric. */
#include "fi/objects.h"

static int fabric_close(struct fid *fid)
{
	struct rs_fi_fabric *fabric = rs_fi_object(fid, fabric);

	if (fabric->users)
		return -FI_EBUSY;
	rs_cm_thread_destroy(&fabric->cm_thread);
	rs_rc_channel_close(&fabric->channel);
	free(fabric);
	return 0;
}

static struct fi_ops fabric_fid_ops = RS_CLOSE_ONLY(fabric_close);

static struct fi_ops_fabric fabric_ops = {
	.size = offsetof(struct fi_ops_fabric, domain2),
	.domain = rs_fi_domain_open,
	.passive_ep = rs_fi_pep_open,
	.eq_open = rs_fi_eq_open,
	.wait_open = rs_fi_wait_set_open,
	.trywait = rs_fi_trywait,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid,
		       void *context)
{
	struct rs_fi_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context,
					&fabric_fid_ops };
	rs_cm_thread_init(&fabric->cm_thread);
	rs_list_init(&fabric->peps);
	fabric->fid.ops = &fabric_ops;
	*fid = &fabric->fid;
	return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	/* The stand-in for ofi_rxm calls this too, under libfabric's lock. */
	if (rs_provider.getinfo)
		return &rs_provider;
	/* libfabric hides a provider that declares less than was asked for. */
	rs_provider.fi_version = fi_version();
	rs_provider.getinfo = rs_fi_getinfo;
	rs_provider.fabric = fabric_open;
	rs_options_define();
	return &rs_provider;
}
