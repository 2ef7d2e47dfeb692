/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The library's one exported symbol, the fabric, and small shared answers. */
#include "fi/objects.h"

int rs_fi_give_ops(const char *name, uint64_t flags, void **ops,
		   const char *our_name, const void *table)
{
	if (!name || strcmp(name, our_name) != 0)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	if (!ops)
		return -FI_EINVAL;
	*ops = (void *)table;
	return 0;
}

int rs_fi_copy_name(const union rs_addr *name, void *to, size_t *len)
{
	size_t size = rs_addr_size(name->sa.sa_family), room;

	if (!len || (*len && !to))
		return -FI_EINVAL;
	room = *len;
	*len = size;
	if (room)
		memcpy(to, name, rs_min(room, size));
	return room < size ? -FI_ETOOSMALL : 0;
}

void rs_fi_give_err_data(void **to, size_t *size, const void *data, size_t len)
{
	/* A caller may bring this back, with the size of the previous error. */
	static _Thread_local union {
		char bytes[RS_CM_REPLY_SIZE];
		union rs_addr aligned;
	} lent;

	if (!*to || !*size || *to == &lent) {
		*to = len ? &lent : NULL;
		*size = len;
	}
	*size = rs_min(*size, len);
	if (*size)
		memcpy(*to, data, *size);
}

static int fabric_close(struct fid *fid)
{
	struct rs_fi_fabric *fabric = rs_container_of(fid, struct rs_fi_fabric,
						      fid.fid);

	if (atomic_load(&fabric->users))
		return -FI_EBUSY;
	rs_switchboard_destroy(&fabric->board);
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

int rs_fi_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid,
		      void *context)
{
	struct rs_fi_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context,
					&fabric_fid_ops };
	rs_switchboard_init(&fabric->board);
	rs_list_init(&fabric->peps);
	fabric->fid.ops = &fabric_ops;
	*fid = &fabric->fid;
	return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	/* libfabric hides a provider that declares less than was asked for. */
	rs_provider.fi_version = fi_version();
	rs_provider.getinfo = rs_fi_getinfo;
	rs_provider.fabric = rs_fi_fabric_open;
	rs_options_define();
	return &rs_provider;
}
