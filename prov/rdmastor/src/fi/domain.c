/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/options.h"
#include "fi/attrs.h"

struct rs_fi_domain *rs_fi_domain_use(struct fid_domain *fid)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);

	domain->users++;
	return domain;
}

/*
 * An SRQ cannot grow, so it is sized for max_peers. If the device allows none
 * that deep, each QP gets its own receive queue.
 */
void rs_fi_domain_expect_peers(struct rs_fi_domain *domain, size_t peers)
{
	struct rs_options *options = &domain->core.options;

	rs_guard_domain(domain);
	if (!rs_list_empty(&domain->core.workers))
		return;
	rs_options_expect_peers(options, peers);
	if (options->max_peers > RS_DEFAULT_MAX_PEERS &&
	    options->max_peers * RS_MIN_RX_CREDITS + options->rx_reserve >
		    domain->core.rail.device.limits.srq_depth)
		options->srq = false;
}

void rs_fi_domain_canonicalize(const struct rs_fi_domain *domain,
			       union rs_addr *addr)
{
	if (rs_rail_has_device(&domain->core.rail))
		rs_ports_replace_loopback(addr);
	else
		rs_addr_replace_local(addr, &domain->addr);
}

static int domain_close(struct fid *fid)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	bool busy;

	rs_lock(&domain->core.rail.pools.lock);
	busy = domain->users || domain->fmr->open;
	if (!busy)
		rs_fmr_destroy(domain->fmr);
	rs_unlock(&domain->core.rail.pools.lock);
	if (busy)
		return -FI_EBUSY;

	rs_domain_close(&domain->core);
	rs_fi_eq_unbind(domain->eq, fid);
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_domain *domain = rs_fi_object(fid, domain);
	int err;

	if (flags & ~RS_FI_REG_MR)
		return -FI_EBADFLAGS;
	rs_guard_domain(domain);
	err = rs_fi_eq_bind(&domain->eq, other, domain->fabric);
	domain->reports_mrs |= !err && flags;
	return err;
}

static struct fi_ops domain_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.ops_open = rs_fi_domain_ops_open,
	.bind = domain_bind,
	RS_UNSUPPORTED(fi_ops, control),
};

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, endpoint2),
	.av_open = rs_fi_av_open,
	.cq_open = rs_fi_cq_open,
	.endpoint = rs_fi_ep_open,
	.cntr_open = rs_fi_cntr_open,
	.poll_open = rs_fi_poll_set_open,
	.srx_ctx = rs_fi_srx_open,
	.query_atomic = rs_fi_query_atomic,
	.scalable_ep = rs_fi_sep_open,
	.stx_ctx = rs_fi_stx_open,
	.query_collective = rs_fi_query_collective,
};

/*
 * A server's fi_info may name no host. Then use the device's address on the
 * fabric's subnet, or else its first. With no device, always use the host's.
 */
static bool find_address(const struct fi_info *info, union rs_addr *addr)
{
	sa_family_t family = info->addr_format == FI_SOCKADDR_IN6 ? AF_INET6 :
								    AF_INET;
	const char *subnet = info->fabric_attr ? info->fabric_attr->name : NULL;
	bool is_shm = !strcmp(info->domain_attr->name, RS_SHM_DOMAIN);
	struct rs_port *ports;
	bool found = false;
	int count;

	if (info->src_addr) {
		if (rs_addr_set(addr, info->src_addr, info->src_addrlen))
			return false;
		if (!is_shm)
			rs_ports_replace_loopback(addr);
		if (!is_shm && !rs_addr_is_any(addr))
			return true;
		family = addr->sa.sa_family;
	}
	if (is_shm)
		return !rs_addr_of_host(addr, family);
	count = rs_ports_list(&ports, RS_REACH_NONE);
	for (int i = count - 1; i >= 0; i--) {
		if (ports[i].addr.sa.sa_family != family ||
		    strcmp(ports[i].device, info->domain_attr->name) != 0)
			continue;
		*addr = ports[i].addr;
		found = true;
		if (subnet && !strcmp(subnet, ports[i].subnet.text))
			break;
	}
	if (count >= 0)
		free(ports);
	return found;
}

/* They rise in step with a transmit queue that is longer than the default. */
static unsigned int raw_credits(const struct fi_info *info)
{
	size_t size = info->tx_attr ? info->tx_attr->size : 0;

	return (unsigned int)rs_clamp(
		size / (RS_SEND_BACKLOG / RS_RAW_PEER_CREDITS),
		RS_RAW_PEER_CREDITS, RS_MAX_PEER_CREDITS);
}

int rs_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		      struct fid_domain **fid, void *context)
{
	struct rs_fi_domain *domain;
	union rs_addr addr;
	int err;

	if (!info || !info->domain_attr || !info->domain_attr->name ||
	    !find_address(info, &addr)) {
		rs_warn("fi_domain needs the domain name and source address that fi_getinfo gave\n");
		return -FI_EINVAL;
	}
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->core.parallel = info->domain_attr->threading !=
				FI_THREAD_DOMAIN;
	domain->core.auto_progress = info->domain_attr->data_progress ==
				     FI_PROGRESS_AUTO;
	rs_fi_set_mr_mode(&domain->core.rail.pools, info);
	domain->core.dump = rs_domain_dump;
	domain->fmr = rs_fmr_create(&domain->core.rail.pools);
	err = domain->fmr ? rs_domain_open(&domain->core,
					   info->domain_attr->name, &addr) :
			    -FI_ENOMEM;
	if (err) {
		if (domain->fmr)
			rs_fmr_destroy(domain->fmr);
		free(domain);
		return err;
	}

	/* An inject is always sent eagerly, so the limit has to cover it. */
	if (info->tx_attr)
		domain->core.options.eager_limit = (unsigned int)rs_max(
			domain->core.options.eager_limit,
			rs_min(info->tx_attr->inject_size, RS_INJECT_CEILING));
	domain->core.options.raw_credits = raw_credits(info);
	domain->addr = addr;
	rs_addr_set_port(&domain->addr, 0);
	domain->is_raw = rs_fi_ep_type(info) == RS_EP_RAW;
	rs_list_init(&domain->mr_cntrs);
	rs_fi_domain_expect_peers(domain, info->domain_attr->ep_cnt);
	rs_migrate_name_ignored();

	domain->fabric = rs_fi_object(fabric, fabric);
	domain->fabric->users++;
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context,
					     &domain_fid_ops },
					   &domain_ops,
					   &rs_fi_mr_ops };
	*fid = &domain->fid;
	return 0;
}
