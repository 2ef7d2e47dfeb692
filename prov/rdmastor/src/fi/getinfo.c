/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * fi_getinfo(): one entry for each suitable type of endpoint and local address.
 *
 * A host name may have several addresses. They are tried in turn, and only the
 * first that yields an entry is used, so that a server and its clients agree.
 *
 * A node with no RDMA device has a stand-in port for each address family, which
 * leads to RS_SHM_DOMAIN. That cannot leave the node, so it is offered only to
 * those who have named this provider.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/job.h"
#include "fi/attrs.h"
#include "hw/rails.h"

/* libfabric sets this when a utility provider looks for a core one to wrap. */
#define CORE_PROVIDER_ONLY (UINT64_C(1) << 59)

/* Nominal: each endpoint takes a port number. */
#define SHM_MAX_ENDPOINTS 65535

/* Addresses that were not given have no family. */
struct addr_pair {
	union rs_addr source;
	union rs_addr dest;
	/* A loopback source is reported as given, to keep other hosts out. */
	union rs_addr loopback;
};

struct request {
	/* From rs_fi_full_hints(). */
	const struct fi_info *hints;
	struct rs_options options;
	/* A bit for each enum rs_ep_type that meets the hints. */
	unsigned int types;
	sa_family_t family;
	/* An open domain that the hints name. */
	const struct rs_fi_domain *domain;
	struct addr_pair addrs;
	struct rs_port *ports;
	size_t port_count;
	/* The user has asked for this provider, so explain any failure. */
	bool is_verbose, is_quiet;
	char reason[384];
	bool lacks_port;
	/* The ports are stand-ins. */
	bool lacks_device;
};

/* Only the first reason is kept, and it is logged if nothing is found. */
__attribute__((format(printf, 2, 3))) static int refuse(struct request *request,
							const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (!*request->reason)
		vsnprintf(request->reason, sizeof(request->reason), format,
			  args);
	va_end(args);
	return -FI_ENODATA;
}

static int refuse_excess(struct request *request, struct rs_fi_excess excess)
{
	return refuse(
		request,
		"the hints' %s is %zu, and the most is %zu: ask for less, or for 0 to get the default",
		excess.name, excess.asked, excess.max);
}

/* A '^' at the start of @list negates all of it. */
static bool names_us(const char *list)
{
	size_t ours = strlen(rs_provider.name);

	if (!list || *list == '^')
		return false;
	while (*(list += strspn(list, ",; "))) {
		size_t len = strcspn(list, ",; ");

		if (len == ours && !strncasecmp(list, rs_provider.name, len))
			return true;
		list += len;
	}
	return false;
}

/* Open MPI lists every provider, and then applies these parameters itself. */
static bool open_mpi_names_us(void)
{
	return getenv("OMPI_COMM_WORLD_SIZE") &&
	       (names_us(getenv("OMPI_MCA_opal_common_ofi_provider_include")) ||
		names_us(getenv("OMPI_MCA_mtl_ofi_provider_include")) ||
		names_us(getenv("OMPI_MCA_btl_ofi_provider_include")));
}

static bool has_host(const union rs_addr *addr)
{
	return addr->sa.sa_family && !rs_addr_is_any(addr);
}

static bool name_differs(const char *asked, const char *ours)
{
	return asked && strcmp(asked, ours) != 0;
}

/* Several links may have the same link-local address. */
static bool is_at(const struct rs_port *port, const union rs_addr *addr)
{
	return rs_addr_same_host(addr, &port->addr) &&
	       (!rs_addr_is_link_local(addr) || !addr->in6.sin6_scope_id ||
		addr->in6.sin6_scope_id == port->addr.in6.sin6_scope_id);
}

static bool family_differs(sa_family_t asked, const struct rs_port *port)
{
	return asked && asked != port->addr.sa.sa_family;
}

static bool port_suits(struct request *request, const struct rs_port *port)
{
	const struct fi_info *hints = request->hints;
	const struct addr_pair *addrs = &request->addrs;
	struct rs_fi_excess excess = rs_fi_excess_on(hints, port);

	if (family_differs(request->family, port) ||
	    family_differs(addrs->dest.sa.sa_family, port) ||
	    (has_host(&addrs->source) && !is_at(port, &addrs->source)))
		return false;
	if (request->domain &&
	    name_differs(rs_rail_name(&request->domain->core.rail),
			 port->device))
		return false;
	if (name_differs(hints->domain_attr->name, port->device) ||
	    name_differs(hints->fabric_attr->name, port->subnet.text))
		return false;
	if (excess.name)
		refuse_excess(request, excess);
	return !excess.name;
}

/* A server that gives a port and no host listens on the wildcard address. */
static bool listens_anywhere(const struct request *request,
			     enum rs_ep_type type)
{
	return type != RS_EP_RDM && request->addrs.source.sa.sa_family &&
	       !has_host(&request->addrs.source) &&
	       !request->addrs.dest.sa.sa_family;
}

static struct fi_info *make_info(const struct request *request,
				 enum rs_ep_type type,
				 const struct rs_port *port)
{
	const struct addr_pair *addrs = &request->addrs;
	struct fi_info *info = fi_allocinfo();
	union rs_addr source = port->addr;

	if (!info)
		return NULL;
	rs_fi_fill_attrs(info, request->hints, type, port);
	if (request->options.auto_progress)
		info->domain_attr->data_progress = FI_PROGRESS_AUTO;
	if (listens_anywhere(request, type))
		source = (union rs_addr){ .in6.sin6_family =
						  port->addr.sa.sa_family };
	if (addrs->loopback.sa.sa_family)
		source = addrs->loopback;
	rs_addr_set_port(&source, rs_addr_port(&addrs->source));
	info->addr_format = source.sa.sa_family == AF_INET ? FI_SOCKADDR_IN :
							     FI_SOCKADDR_IN6;
	info->domain_attr->name = strdup(port->device);
	info->fabric_attr->name = strdup(port->subnet.text);
	info->nic = rs_fi_nic_create(port);
	if (info->domain_attr->name && info->fabric_attr->name && info->nic &&
	    rs_fi_set_addr(&info->src_addr, &info->src_addrlen, &source) &&
	    rs_fi_set_addr(&info->dest_addr, &info->dest_addrlen, &addrs->dest))
		return info;
	fi_freeinfo(info);
	return NULL;
}

/* Says which settings have narrowed the list, if any have. */
static void explain_selection(struct request *request)
{
	const struct rs_selection selection = rs_options_selection();
	const struct rs_names *names[] = { &selection.iface,
					   &selection.device };
	const struct rs_rail_names rails = rs_options_rails();
	size_t used = strlen(request->reason);

	if (rails.count)
		snprintf(request->reason + used, sizeof(request->reason) - used,
			 "; only the first of " RS_RAILS_VARIABLE
			 "=%s is offered",
			 rails.text);
	for (size_t i = 0; i < RS_ARRAY_SIZE(names); i++) {
		used = strlen(request->reason);
		if (names[i]->list)
			snprintf(request->reason + used,
				 sizeof(request->reason) - used,
				 "; only ports that %s=%s selects are used",
				 names[i]->variable, names[i]->list);
	}
}

static void explain_no_port(struct request *request)
{
	const struct addr_pair *addrs = &request->addrs;

	if (*request->reason)
		return;
	if (request->lacks_device) {
		refuse(request,
		       "the hints ask for another domain, fabric or address family than that of shared memory, and " RS_NO_DEVICE);
		return;
	}
	request->lacks_port = true;
	if (has_host(&addrs->source))
		refuse(request,
		       "address %s is on no active RDMA port that suits the hints: use one that \"fi_info -p rdmastor -v\" lists",
		       rs_addr_format_host(&addrs->source).text);
	else if (!request->port_count && rs_options_rails().count)
		refuse(request,
		       "the endpoint's own rail is down, or has no IP address: see \"rdma link\" and \"ip address\"");
	else if (!request->port_count)
		refuse(request,
		       "no active InfiniBand or RoCE port has an IP address: see \"rdma link\", bring the port up, give its interface an address, and load rdma_ucm");
	else if (addrs->dest.sa.sa_family)
		refuse(request,
		       "no RDMA port that suits the hints leads to %s: use the peer's address on the subnet of one that does",
		       rs_addr_format_host(&addrs->dest).text);
	else
		refuse(request,
		       "no RDMA port has the domain name, fabric name and address format asked for: \"fi_info -p rdmastor\" lists those that exist");
	explain_selection(request);
}

/* Whether @port is on the subnet of @routed, the source that routing chose. */
static bool shares_subnet(const struct rs_port *port,
			  const union rs_addr *routed)
{
	return port->addr.sa.sa_family == routed->sa.sa_family &&
	       !rs_addr_is_link_local(routed) &&
	       !strcmp(rs_addr_format_subnet(routed, &port->mask).text,
		       port->subnet.text);
}

/*
 * Fills @chosen with the usable ports, and returns their count. For a
 * destination with no source, the routed port comes first, then the others on
 * its subnet.
 */
static size_t choose_ports(struct request *request,
			   const struct rs_port **chosen)
{
	const struct addr_pair *addrs = &request->addrs;
	bool by_route = addrs->dest.sa.sa_family && !has_host(&addrs->source) &&
			!request->lacks_device;
	bool any_suits = false;
	union rs_addr routed;
	size_t count = 0;

	if (by_route && rs_ports_source_for(&addrs->dest, &routed)) {
		refuse(request,
		       "no RDMA port leads to %s: use the peer's address on its RDMA interface, which \"rdma link\" shows",
		       rs_addr_format_host(&addrs->dest).text);
		return 0;
	}
	for (size_t i = 0; i < request->port_count; i++) {
		const struct rs_port *port = &request->ports[i];
		bool is_first = by_route && is_at(port, &routed);
		size_t at = count;

		if ((by_route && !is_first && !shares_subnet(port, &routed)) ||
		    !port_suits(request, port))
			continue;
		any_suits = true;
		if (!request->lacks_device &&
		    !rs_rail_suits(&request->options, port->device,
				   &port->limits))
			continue;
		for (count++; is_first && at; at--)
			chosen[at] = chosen[at - 1];
		chosen[at] = port;
	}
	if (!any_suits)
		explain_no_port(request);
	return count;
}

/* Gives an address of this host the form that its endpoints' names have. */
static int canonicalize(struct request *request, union rs_addr *addr)
{
	if (!request->lacks_device) {
		rs_ports_replace_loopback(addr);
		return 0;
	}
	if (!has_host(addr))
		return 0;
	for (size_t i = 0; i < request->port_count; i++)
		if (rs_addr_replace_local(addr, &request->ports[i].addr))
			return 0;
	return refuse(request, "%s is on another host, and " RS_NO_DEVICE,
		      rs_addr_format_host(addr).text);
}

/* Lists the entries for the addresses in @request->addrs. */
static int list_infos(struct request *request, struct fi_info **list)
{
	const struct rs_port **chosen = calloc(request->port_count + 1,
					       sizeof(struct rs_port *));
	struct addr_pair *addrs = &request->addrs;
	struct fi_info **tail = list;
	size_t count = 0;
	int err;

	if (!chosen)
		return -FI_ENOMEM;
	if (rs_addr_is_loopback(&addrs->source))
		addrs->loopback = addrs->source;
	if (!canonicalize(request, &addrs->source) &&
	    !canonicalize(request, &addrs->dest))
		count = choose_ports(request, chosen);
	err = count ? 0 : -FI_ENODATA;
	for (enum rs_ep_type type = RS_EP_RDM; type <= RS_EP_RAW; type++) {
		for (size_t i = 0;
		     !err && request->types & 1U << type && i < count; i++) {
			*tail = make_info(request, type, chosen[i]);
			if (*tail)
				tail = &(*tail)->next;
			else
				err = -FI_ENOMEM;
		}
	}
	free(chosen);

	if (err) {
		fi_freeinfo(*list);
		*list = NULL;
	}
	return err;
}

/* fi_getinfo(3) says which hinted address a node or a service overrides. */
static int take_hinted_addresses(struct request *request, bool has_name,
				 uint64_t flags)
{
	const struct fi_info *hints = request->hints;
	bool wants_source = !has_name || !(flags & FI_SOURCE);
	bool wants_dest = !has_name || flags & FI_SOURCE;
	struct addr_pair *addrs = &request->addrs;

	if ((wants_source && hints->src_addr &&
	     rs_addr_set(&addrs->source, hints->src_addr,
			 hints->src_addrlen)) ||
	    (wants_dest && hints->dest_addr &&
	     rs_addr_set(&addrs->dest, hints->dest_addr, hints->dest_addrlen)))
		return refuse(
			request,
			"the hints hold an address that is not a whole sockaddr_in or sockaddr_in6: check its length and addr_format");
	if (!request->family)
		request->family = addrs->source.sa.sa_family;
	return 0;
}

static int list_for_name(struct request *request, const char *node,
			 const char *service, uint64_t flags,
			 struct fi_info **list)
{
	const struct addr_pair hinted = request->addrs;
	sa_family_t family = request->family;
	int err = -FI_ENODATA;
	struct rs_addrs resolved;

	if (rs_addr_resolve_all(&resolved, node, service, family,
				flags & FI_NUMERICHOST))
		return refuse(
			request,
			"cannot resolve node \"%s\" and service \"%s\": check their spelling and the address format",
			node ? node : "", service ? service : "");

	/* A service alone is the source's port, on any host that is hinted. */
	if (!node) {
		if (!hinted.source.sa.sa_family)
			request->addrs.source = resolved.at[0];
		rs_addr_set_port(&request->addrs.source,
				 rs_addr_port(&resolved.at[0]));
		return list_infos(request, list);
	}
	for (size_t i = 0; i < resolved.count && err == -FI_ENODATA; i++) {
		request->addrs = hinted;
		request->family = resolved.at[i].sa.sa_family;
		if (flags & FI_SOURCE)
			request->addrs.source = resolved.at[i];
		else
			request->addrs.dest = resolved.at[i];
		err = list_infos(request, list);
	}
	return err;
}

/*
 * Libraries probe by asking for fewer and fewer features, so a missing feature
 * is logged quietly. Nobody probes sizes or formats: those are user errors.
 */
static int refuse_hints(struct request *request, enum rs_ep_type type)
{
	const struct fi_info *hints = request->hints;
	const char *unmet = rs_fi_unmet_hint(hints, type);
	struct rs_fi_excess excess = rs_fi_excess_of(hints, type);
	uint64_t absent = (hints->caps | hints->tx_attr->caps |
			   hints->rx_attr->caps) &
			  ~rs_fi_profiles[type].caps;
	char names[256];

	if (hints->addr_format == FI_SOCKADDR_IB)
		return refuse(
			request,
			"the addr_format FI_SOCKADDR_IB is not offered: ask for FI_SOCKADDR_IN, and give the port's IPoIB interface an address");
	if (unmet == excess.name)
		return refuse_excess(request, excess);
	FI_LOG(&rs_provider, request->is_verbose ? FI_LOG_WARN : FI_LOG_INFO,
	       FI_LOG_CORE,
	       "cannot offer what the hints ask in %s%s%s: see fi_rdmastor(7)\n",
	       unmet, absent ? ", nor " : "",
	       absent ?
		       fi_tostr_r(names, sizeof(names), &absent, FI_TYPE_CAPS) :
		       "");
	return -FI_ENODATA;
}

/* An open fabric allows any port. An open domain fixes device and family. */
static int take_open_objects(struct request *request)
{
	struct fid_fabric *fabric = request->hints->fabric_attr->fabric;
	struct fid_domain *domain = request->hints->domain_attr->domain;

	if ((fabric && fabric->ops->domain != rs_fi_domain_open) ||
	    (domain && domain->mr != &rs_fi_mr_ops))
		return refuse(
			request,
			"the hints hold a fabric or a domain of another provider");
	if (domain) {
		request->domain = rs_fi_object(domain, domain);
		if (!request->family)
			request->family = request->domain->addr.sa.sa_family;
	}
	return 0;
}

static int take_hints(struct request *request)
{
	const struct fi_info *hints = request->hints;
	enum rs_ep_type first = rs_fi_ep_type(hints);

	/* Raw endpoints are listed only on request, and then alone. */
	for (enum rs_ep_type type = RS_EP_RDM; type <= RS_EP_RAW; type++)
		if ((type == RS_EP_RAW) == (first == RS_EP_RAW) &&
		    !rs_fi_unmet_hint(hints, type))
			request->types |= 1U << type;
	if (!request->types)
		return refuse_hints(request, first);
	if (hints->addr_format == FI_SOCKADDR_IN)
		request->family = AF_INET;
	else if (hints->addr_format == FI_SOCKADDR_IN6)
		request->family = AF_INET6;
	return take_open_objects(request);
}

/* Returns as rs_ports_list() does. */
static int list_stand_ins(struct request *request)
{
	static const sa_family_t families[] = { AF_INET, AF_INET6 };

	if (request->types & 1U << RS_EP_RAW)
		return refuse(request, RS_NO_DEVICE);
	if (!request->options.shm)
		return refuse(
			request,
			"FI_RDMASTOR_SHM=0 turns shared memory off, and " RS_NO_DEVICE);
	if (!request->is_verbose && !request->domain && !open_mpi_names_us())
		return refuse(
			request, RS_NO_DEVICE
			"; or, to stay within this node, set FI_PROVIDER=rdmastor");

	request->lacks_device = true;
	request->ports = calloc(RS_ARRAY_SIZE(families),
				sizeof(*request->ports));
	if (!request->ports)
		return -FI_ENOMEM;
	for (size_t i = 0; i < RS_ARRAY_SIZE(families); i++) {
		struct rs_port *port = &request->ports[i];
		int err;

		*port = (struct rs_port){ .device = RS_SHM_DOMAIN,
					  .subnet = { RS_SHM_DOMAIN },
					  .limits.queue_pairs =
						  SHM_MAX_ENDPOINTS };
		err = rs_addr_of_host(&port->addr, families[i]);
		if (err)
			return err;
	}
	rs_info("there is no RDMA device, so only this node can be reached\n");
	return RS_ARRAY_SIZE(families);
}

static int list_ports(struct request *request)
{
	const struct rs_rail_names rails = rs_options_rails();

	if (!rs_ports_any_device())
		return list_stand_ins(request);
	if (rs_rails_check(&rails))
		return -FI_ENODATA;
	return rs_ports_list(&request->ports,
			     (enum rs_reach)request->options.nearest);
}

static int getinfo(struct request *request, uint32_t version, const char *node,
		   const char *service, uint64_t flags, struct fi_info **list)
{
	int count;

	if (take_hints(request) ||
	    take_hinted_addresses(request, node || service, flags))
		return -FI_ENODATA;
	/* 0 is no API at all. Intel MPI passes it to see what there is. */
	if (version && FI_VERSION_LT(version, FI_VERSION(1, 5)))
		return refuse(
			request,
			"the application asks for an API older than 1.5: pass a later version to fi_getinfo");
	if (rs_options_load(&request->options))
		return -FI_ENODATA;
	count = list_ports(request);
	if (count < 0)
		return count;
	request->port_count = (size_t)count;
	return node || service ?
		       list_for_name(request, node, service, flags, list) :
		       list_infos(request, list);
}

#define explain(request, ...)                  \
	do {                                   \
		if (!(request)->is_verbose)    \
			rs_info(__VA_ARGS__);  \
		else if ((request)->is_quiet)  \
			rs_warn(__VA_ARGS__);  \
		else                           \
			rs_alert(__VA_ARGS__); \
	} while (0)

int rs_fi_getinfo(uint32_t version, const char *node, const char *service,
		  uint64_t flags, const struct fi_info *hints,
		  struct fi_info **info)
{
	const struct fi_info full = rs_fi_full_hints(hints);
	struct request request = { .hints = &full };
	char device[RS_DEVICE_NAME_MAX];
	int err;

	*info = NULL;
	/* Wrapped in ofi_rxm, we would outrank our own FI_EP_RDM. */
	if (flags & CORE_PROVIDER_ONLY)
		return -FI_ENODATA;
	request.is_verbose = names_us(getenv("FI_PROVIDER")) ||
			     names_us(full.fabric_attr->prov_name);
	request.is_quiet = flags & FI_RDMASTOR_QUIET;
	if (rs_log_note_caller(request.is_quiet))
		rs_options_check_names();
	err = getinfo(&request, version, node, service, flags, info);
	free(request.ports);
	if (!err && !request.lacks_device && full.caps & FI_RMA)
		rs_job_decline_mr_cache();
	if (err && request.lacks_port && rs_ports_find_iwarp(device))
		explain(&request, RS_IWARP_REFUSAL, device);
	if (err && *request.reason)
		explain(&request, "%s\n", request.reason);
	return err;
}
