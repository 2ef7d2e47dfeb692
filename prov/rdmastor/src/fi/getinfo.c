/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * fi_getinfo(): an entry for each kind of endpoint and each address that suit.
 */
#include <string.h>

#include "fi/objects.h"

/* libfabric's mark on a call from a utility provider that wants to wrap us. */
#define CORE_PROVIDER_ONLY (UINT64_C(1) << 59)

/* Addresses that were not given have no family. */
struct request {
	const struct fi_info *hints;
	/* A bit for each enum rs_engine_kind that meets the hints. */
	unsigned int kinds;
	sa_family_t family;
	union rs_addr source;
	union rs_addr dest;
	/* A loopback source stays in the answer, to keep other hosts out. */
	union rs_addr loopback;
	/* The user has named us, and should hear why nothing comes of it. */
	bool chosen;
};

#define explain(request, ...)                  \
	do {                                   \
		if ((request)->chosen)         \
			rs_alert(__VA_ARGS__); \
		else                           \
			rs_info(__VA_ARGS__);  \
	} while (0)

static bool names_us(const char *list)
{
	return list && list[0] != '^' && strcasestr(list, rs_provider.name);
}

static int take_hinted(struct request *request, union rs_addr *addr,
		       const void *from, size_t len)
{
	if (!from || !rs_addr_set(addr, from, len))
		return 0;
	explain(request,
		"the hints hold an address that is not a whole sockaddr_in or sockaddr_in6: check its length and addr_format\n");
	return -FI_ENODATA;
}

static int resolve_addresses(struct request *request, const char *node,
			     const char *service, uint64_t flags)
{
	bool is_source = flags & FI_SOURCE || !node;
	union rs_addr *named = is_source ? &request->source : &request->dest;
	const struct fi_info *hints = request->hints;

	if (hints && (take_hinted(request, &request->source, hints->src_addr,
				  hints->src_addrlen) ||
		      take_hinted(request, &request->dest, hints->dest_addr,
				  hints->dest_addrlen)))
		return -FI_ENODATA;
	if (!node && !service)
		return 0;

	if (rs_addr_resolve(named, node, service,
			    request->family ? request->family :
					      request->source.sa.sa_family,
			    flags & FI_NUMERICHOST)) {
		explain(request,
			"cannot resolve node \"%s\" and service \"%s\": check their spelling and the address format\n",
			node ? node : "", service ? service : "");
		return -FI_ENODATA;
	}
	return 0;
}

static bool has_host(const union rs_addr *addr)
{
	return addr->sa.sa_family && !rs_addr_is_any(addr);
}

/* A destination with no source is served from the port that leads to it. */
static int choose_source(struct request *request)
{
	uint16_t port = rs_addr_port(&request->source);

	if (!request->dest.sa.sa_family || has_host(&request->source))
		return 0;
	if (rs_ports_source_for(&request->dest, &request->source)) {
		explain(request,
			"no RDMA port leads to %s: use the peer's address on its RDMA interface, which \"rdma link\" shows\n",
			rs_addr_format_host(&request->dest).text);
		return -FI_ENODATA;
	}
	rs_addr_set_port(&request->source, port);
	return 0;
}

static bool name_differs(const char *asked, const char *ours)
{
	return asked && strcmp(asked, ours) != 0;
}

static bool port_suits(const struct request *request,
		       const struct rs_port *port)
{
	sa_family_t family = port->addr.sa.sa_family;
	sa_family_t dest_family = request->dest.sa.sa_family;
	const struct fi_info *hints = request->hints;

	if ((request->family && request->family != family) ||
	    (dest_family && dest_family != family))
		return false;
	if (has_host(&request->source) &&
	    !rs_addr_same_host(&request->source, &port->addr))
		return false;
	if (hints && hints->domain_attr &&
	    (name_differs(hints->domain_attr->name, port->device) ||
	     !rs_fi_counts_suit(hints->domain_attr, port)))
		return false;
	return !hints || !hints->fabric_attr ||
	       !name_differs(hints->fabric_attr->name, port->subnet.text);
}

/*
 * A server that names a port and no host means to be reached at every address.
 */
static bool listens_anywhere(const struct request *request,
			     enum rs_engine_kind kind)
{
	return kind != RS_ENGINE_RDM && request->source.sa.sa_family &&
	       !has_host(&request->source);
}

static struct fi_info *make_info(const struct request *request,
				 enum rs_engine_kind kind,
				 const struct rs_port *port)
{
	struct fi_info *info = fi_allocinfo();
	union rs_addr source = port->addr;

	if (!info)
		return NULL;
	rs_fi_fill_attrs(info, request->hints, kind, port);
	if (request->hints && kind != RS_ENGINE_RDM)
		info->handle = request->hints->handle;
	if (listens_anywhere(request, kind))
		source = (union rs_addr){ .in6.sin6_family =
						  port->addr.sa.sa_family };
	if (request->loopback.sa.sa_family)
		source = request->loopback;
	rs_addr_set_port(&source, rs_addr_port(&request->source));
	info->addr_format = source.sa.sa_family == AF_INET ? FI_SOCKADDR_IN :
							     FI_SOCKADDR_IN6;
	info->domain_attr->name = strdup(port->device);
	info->fabric_attr->name = strdup(port->subnet.text);
	info->nic = rs_fi_nic_create(port);
	if (info->domain_attr->name && info->fabric_attr->name && info->nic &&
	    rs_fi_set_addr(&info->src_addr, &info->src_addrlen, &source) &&
	    rs_fi_set_addr(&info->dest_addr, &info->dest_addrlen,
			   &request->dest))
		return info;
	fi_freeinfo(info);
	return NULL;
}

static void explain_no_port(const struct request *request, int ports)
{
	char device[IBV_SYSFS_NAME_MAX];

	if (rs_ports_find_iwarp(device))
		explain(request, RS_IWARP_REFUSAL, device);
	if (has_host(&request->source))
		explain(request,
			"address %s is on no active RDMA port that suits the hints: use one that \"fi_info -p rdmastor -v\" lists\n",
			rs_addr_format_host(&request->source).text);
	else if (!ports)
		explain(request,
			"no active InfiniBand or RoCE port has an IP address: see \"rdma link\", bring the port up, give its interface an address, and load rdma_ucm\n");
	else
		explain(request,
			"no RDMA port has the domain name, fabric name, address format and counts asked for: \"fi_info -p rdmastor\" lists those that exist\n");
}

/* Leaves the ports that can serve at the front, and returns how many. */
static int choose_ports(const struct request *request,
			const struct rs_options *options, struct rs_port *ports,
			int count)
{
	bool any_suits = false;
	int chosen = 0;

	for (int i = 0; i < count; i++) {
		if (!port_suits(request, &ports[i]))
			continue;
		any_suits = true;
		if (rs_domain_suits(options, ports[i].device, &ports[i].limits))
			ports[chosen++] = ports[i];
	}
	if (!any_suits)
		explain_no_port(request, count);
	return chosen;
}

static int list_infos(const struct request *request,
		      const struct rs_options *options, struct fi_info **list)
{
	struct fi_info **tail = list;
	struct rs_port *ports;
	int count = rs_ports_list(&ports, (enum rs_reach)options->nearest),
	    err = 0;

	if (count < 0)
		return count;
	count = choose_ports(request, options, ports, count);
	for (enum rs_engine_kind kind = RS_ENGINE_RDM; kind <= RS_ENGINE_RAW;
	     kind++) {
		for (int i = 0;
		     !err && request->kinds & 1U << kind && i < count; i++) {
			*tail = make_info(request, kind, &ports[i]);
			if (*tail)
				tail = &(*tail)->next;
			else
				err = -FI_ENOMEM;
		}
	}
	free(ports);

	if (err) {
		fi_freeinfo(*list);
		*list = NULL;
		return err;
	}
	return *list ? 0 : -FI_ENODATA;
}

/* MPI libraries ask for more and then for less, so this is no fault. */
static void explain_unmet(const struct fi_info *hints, enum rs_engine_kind kind)
{
	uint64_t absent = (hints->caps |
			   (hints->tx_attr ? hints->tx_attr->caps : 0) |
			   (hints->rx_attr ? hints->rx_attr->caps : 0)) &
			  ~rs_fi_caps_of(kind);
	char names[256];

	if (!fi_log_enabled(&rs_provider, FI_LOG_INFO, FI_LOG_CORE))
		return;
	rs_info("cannot offer what the hints ask in %s%s%s: see fi_rdmastor(7)\n",
		rs_fi_unmet_hint(hints, kind), absent ? ", nor " : "",
		absent ? fi_tostr_r(names, sizeof(names), &absent,
				    FI_TYPE_CAPS) :
			 "");
}

static bool take_hints(struct request *request, const struct fi_info *hints)
{
	enum rs_engine_kind first = rs_fi_kind_of(hints);

	if (first == RS_ENGINE_RAW)
		request->kinds = 1U << RS_ENGINE_RAW;
	for (enum rs_engine_kind kind = RS_ENGINE_RDM; kind <= RS_ENGINE_RAW;
	     kind++)
		if (rs_fi_unmet_hint(hints, kind))
			request->kinds &= ~(1U << kind);
	if (!request->kinds) {
		explain_unmet(hints, first);
		return false;
	}
	if (hints->addr_format == FI_SOCKADDR_IN)
		request->family = AF_INET;
	else if (hints->addr_format == FI_SOCKADDR_IN6)
		request->family = AF_INET6;
	if (hints->fabric_attr)
		request->chosen |= names_us(hints->fabric_attr->prov_name);
	request->hints = hints;
	return true;
}

int rs_fi_getinfo(uint32_t version, const char *node, const char *service,
		  uint64_t flags, const struct fi_info *hints,
		  struct fi_info **info)
{
	struct request request = { .kinds = 1U << RS_ENGINE_RDM |
					    1U << RS_ENGINE_MSG,
				   .chosen = names_us(getenv("FI_PROVIDER")) };
	struct rs_options options;

	*info = NULL;
	/* Wrapped in ofi_rxm, we would outrank our own FI_EP_RDM. */
	if (flags & CORE_PROVIDER_ONLY)
		return -FI_ENODATA;
	if (hints && !take_hints(&request, hints))
		return -FI_ENODATA;
	if (FI_VERSION_LT(version, FI_VERSION(1, 5))) {
		explain(&request,
			"the application asks for an API older than 1.5: pass a later version to fi_getinfo\n");
		return -FI_ENODATA;
	}
	if (rs_options_load(&options))
		return -FI_ENODATA;
	if (!rs_ports_any_device()) {
		explain(&request,
			"no RDMA device found: load its driver and install ibverbs-providers, or make a Soft-RoCE one with \"rdma link add\"\n");
		return -FI_ENODATA;
	}
	if (resolve_addresses(&request, node, service, flags))
		return -FI_ENODATA;
	if (rs_addr_is_loopback(&request.source))
		request.loopback = request.source;
	rs_ports_replace_loopback(&request.source);
	rs_ports_replace_loopback(&request.dest);
	if (choose_source(&request))
		return -FI_ENODATA;
	return list_infos(&request, &options, info);
}
