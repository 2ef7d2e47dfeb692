/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The host's network interfaces. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "sim/cm.h"

struct host_address {
	const char *interface;
	int family;
	const char *text;
	size_t prefix_bytes;
	enum sim_place place;
};

/* As in real life, useless entries come first, and one has no address. */
static const struct host_address addresses[] = {
	{ "tun0", AF_UNSPEC, NULL, 0, SIM_ON_OTHER_INTERFACE },
	{ "rdma0", AF_PACKET, NULL, 0, SIM_ON_DEVICE },
	{ "lo", AF_INET, "127.0.0.1", 1, SIM_LOOPBACK },
	{ "eth0", AF_INET, SIM_ADDR_NO_RDMA, 3, SIM_ON_OTHER_INTERFACE },
	{ "rdma0", AF_INET, SIM_ADDR, 3, SIM_ON_DEVICE },
	{ "lo", AF_INET6, "::1", 16, SIM_LOOPBACK },
	{ "rdma0", AF_INET6, SIM_ADDR6, 8, SIM_ON_DEVICE },
	{ "rdma0", AF_INET6, SIM_ADDR_LINK_LOCAL, 8, SIM_ON_DEVICE },
};

#define ADDRESS_COUNT (sizeof(addresses) / sizeof(*addresses))

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct entry {
	struct ifaddrs ifaddrs;
	union address addr, netmask;
	char name[IF_NAMESIZE];
};

size_t sim_addr_size(const struct sockaddr *addr)
{
	return addr->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
					    sizeof(struct sockaddr_in6);
}

static size_t ip_size(const struct sockaddr *addr)
{
	return addr->sa_family == AF_INET ? sizeof(struct in_addr) :
					    sizeof(struct in6_addr);
}

static void *ip_of(const struct sockaddr *addr)
{
	if (addr->sa_family == AF_INET)
		return &((struct sockaddr_in *)addr)->sin_addr;
	return &((struct sockaddr_in6 *)addr)->sin6_addr;
}

bool sim_same_host(const struct sockaddr *a, const struct sockaddr *b)
{
	return a->sa_family == b->sa_family &&
	       !memcmp(ip_of(a), ip_of(b), ip_size(a));
}

union ibv_gid sim_gid_of(const struct sockaddr *addr)
{
	/* An IPv6 address overwrites the prefix that maps an IPv4 one. */
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	memcpy(gid.raw + sizeof(gid) - ip_size(addr), ip_of(addr),
	       ip_size(addr));
	return gid;
}

static union address parse(const struct host_address *address)
{
	union address parsed = { .in6.sin6_family = address->family };

	if (address->text)
		inet_pton(address->family, address->text, ip_of(&parsed.any));
	if (address->family == AF_INET6 &&
	    IN6_IS_ADDR_LINKLOCAL(&parsed.in6.sin6_addr))
		parsed.in6.sin6_scope_id = SIM_IFINDEX;
	return parsed;
}

enum sim_place sim_locate(const struct sockaddr *addr)
{
	if (!memcmp(ip_of(addr), &in6addr_any, ip_size(addr)))
		return SIM_WILDCARD;

	for (size_t i = 0; i < ADDRESS_COUNT; i++) {
		const struct host_address *own = &addresses[i];
		union address parsed;

		if (own->family != addr->sa_family)
			continue;
		parsed = parse(own);
		if (memcmp(ip_of(addr), ip_of(&parsed.any),
			   own->prefix_bytes) != 0)
			continue;
		if (own->place == SIM_LOOPBACK)
			return SIM_LOOPBACK;
		if (!sim_same_host(addr, &parsed.any))
			return SIM_VACANT;
		return sim.device.name ? own->place : SIM_ON_OTHER_INTERFACE;
	}
	return SIM_UNROUTABLE;
}

static void describe(struct entry *entry, const struct host_address *address)
{
	struct ifaddrs *ifaddrs = &entry->ifaddrs;

	memcpy(entry->name, address->interface, strlen(address->interface));
	ifaddrs->ifa_name = entry->name;
	ifaddrs->ifa_flags = IFF_UP | IFF_RUNNING;
	if (address->place == SIM_LOOPBACK)
		ifaddrs->ifa_flags |= IFF_LOOPBACK;

	entry->addr = parse(address);
	if (address->family != AF_UNSPEC)
		ifaddrs->ifa_addr = &entry->addr.any;
	if (address->text) {
		entry->netmask.any.sa_family = address->family;
		memset(ip_of(&entry->netmask.any), 0xff, address->prefix_bytes);
		ifaddrs->ifa_netmask = &entry->netmask.any;
	}
}

int getifaddrs(struct ifaddrs **list)
{
	struct entry *entries;

	if (sim_call_fails(__func__))
		return -1;
	entries = sim_alloc(ADDRESS_COUNT * sizeof(*entries));
	for (size_t i = 0; i < ADDRESS_COUNT; i++) {
		describe(&entries[i], &addresses[i]);
		if (i)
			entries[i - 1].ifaddrs.ifa_next = &entries[i].ifaddrs;
	}
	sim.counts.address_lists++;
	*list = &entries->ifaddrs;
	return 0;
}

void rs_default_interface(char name[IF_NAMESIZE])
{
	memcpy(name, "eth0", sizeof("eth0"));
}

void freeifaddrs(struct ifaddrs *list)
{
	sim.counts.address_lists -= list != NULL;
	free(list);
}
