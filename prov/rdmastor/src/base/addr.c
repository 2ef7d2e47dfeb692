/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/addr.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"

static const uint8_t *host_bytes(const union rs_addr *addr, size_t *len)
{
	if (addr->sa.sa_family == AF_INET) {
		*len = sizeof(addr->in.sin_addr);
		return (const uint8_t *)&addr->in.sin_addr;
	}
	*len = sizeof(addr->in6.sin6_addr);
	return addr->in6.sin6_addr.s6_addr;
}

size_t rs_addr_size(sa_family_t family)
{
	if (family == AF_INET)
		return sizeof(struct sockaddr_in);
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

int rs_addr_set(union rs_addr *addr, const void *from, size_t len)
{
	sa_family_t family;
	size_t size;

	if (!from || len < sizeof(family))
		return -EINVAL;
	memcpy(&family, from, sizeof(family));
	size = rs_addr_size(family);
	if (!size || len < size)
		return -EINVAL;
	memset(addr, 0, sizeof(*addr));
	memcpy(addr, from, size);
	return 0;
}

/* getaddrinfo() would keep the low bits of such a number. */
static bool is_beyond_ports(const char *service)
{
	char *end;

	return service && strtoull(service, &end, 10) > UINT16_MAX && !*end;
}

int rs_addr_resolve(union rs_addr *addr, const char *node, const char *service,
		    sa_family_t family, bool numeric)
{
	const struct addrinfo hints = {
		.ai_family = family,
		.ai_socktype = SOCK_STREAM,
		.ai_flags = AI_PASSIVE | (numeric ? AI_NUMERICHOST : 0),
	};
	struct addrinfo *found;
	int err;

	if (is_beyond_ports(service) ||
	    getaddrinfo(node, service, &hints, &found))
		return -EADDRNOTAVAIL;
	err = rs_addr_set(addr, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return err;
}

static int add_to_host(union rs_addr *addr, size_t count)
{
	size_t len;
	uint8_t *bytes = (uint8_t *)host_bytes(addr, &len);

	while (count && len--) {
		count += bytes[len];
		bytes[len] = (uint8_t)count;
		count >>= 8;
	}
	return count ? -EADDRNOTAVAIL : 0;
}

/* As in node08, node09, node10. */
static int add_to_name(char name[NI_MAXHOST], const char *node, size_t count)
{
	int len = (int)strnlen(node, NI_MAXHOST), stem = len;
	unsigned long long first;

	while (stem && isdigit((unsigned char)node[stem - 1]))
		stem--;
	/* One that is too large reads as the largest. */
	first = strtoull(node + stem, NULL, 10);
	if (stem == len || first > ULLONG_MAX - count ||
	    snprintf(name, NI_MAXHOST, "%.*s%0*llu", stem, node, len - stem,
		     first + count) >= NI_MAXHOST)
		return -EADDRNOTAVAIL;
	return 0;
}

int rs_addr_resolve_nth(union rs_addr *addr, const char *node, size_t hosts,
			const char *service, size_t ports, sa_family_t family)
{
	char name[NI_MAXHOST];
	union rs_addr found;
	int err;

	if (!rs_addr_resolve(&found, node, service, family, true)) {
		err = add_to_host(&found, hosts);
	} else {
		err = hosts ? add_to_name(name, node, hosts) : 0;
		if (!err)
			err = rs_addr_resolve(&found, hosts ? name : node,
					      service, family, false);
	}
	if (err || ports > (size_t)(UINT16_MAX - rs_addr_port(&found)))
		return -EADDRNOTAVAIL;
	*addr = found;
	rs_addr_set_port(addr, (uint16_t)(rs_addr_port(&found) + ports));
	return 0;
}

/* Both families keep the port in the same place. */
uint16_t rs_addr_port(const union rs_addr *addr)
{
	return ntohs(addr->in.sin_port);
}

void rs_addr_set_port(union rs_addr *addr, uint16_t port)
{
	addr->in.sin_port = htons(port);
}

bool rs_addr_is_any(const union rs_addr *addr)
{
	const union rs_addr any = { .in6.sin6_family = addr->sa.sa_family };

	return rs_addr_same_host(addr, &any);
}

bool rs_addr_is_loopback(const union rs_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return ntohl(addr->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
		       IN_LOOPBACKNET;
	return addr->sa.sa_family == AF_INET6 &&
	       IN6_IS_ADDR_LOOPBACK(&addr->in6.sin6_addr);
}

bool rs_addr_is_link_local(const union rs_addr *addr)
{
	return addr->sa.sa_family == AF_INET6 &&
	       IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr);
}

static int compare_hosts(const union rs_addr *a, const union rs_addr *b)
{
	const uint8_t *first, *second;
	size_t len;

	if (a->sa.sa_family != b->sa.sa_family)
		return a->sa.sa_family - b->sa.sa_family;
	first = host_bytes(a, &len);
	second = host_bytes(b, &len);
	return memcmp(first, second, len);
}

bool rs_addr_same_host(const union rs_addr *a, const union rs_addr *b)
{
	return !compare_hosts(a, b);
}

int rs_addr_compare(const union rs_addr *a, const union rs_addr *b)
{
	int order = compare_hosts(a, b);

	return order ? order : rs_addr_port(a) - rs_addr_port(b);
}

uint64_t rs_addr_hash(const union rs_addr *addr)
{
	uint64_t words[2] = { 0 };
	size_t len;
	const uint8_t *host = host_bytes(addr, &len);

	memcpy(words, host, len);
	return rs_key_of(rs_addr_port(addr), rs_key_of(words[0], words[1]));
}

static void format_host(const union rs_addr *addr, char to[INET6_ADDRSTRLEN])
{
	size_t len;

	if (!inet_ntop(addr->sa.sa_family, host_bytes(addr, &len), to,
		       INET6_ADDRSTRLEN))
		snprintf(to, INET6_ADDRSTRLEN, "?");
}

struct rs_addr_text rs_addr_format_host(const union rs_addr *addr)
{
	struct rs_addr_text out;

	format_host(addr, out.text);
	return out;
}

struct rs_addr_text rs_addr_format(const union rs_addr *addr)
{
	char host[INET6_ADDRSTRLEN];
	struct rs_addr_text out;

	format_host(addr, host);
	snprintf(out.text, sizeof(out.text),
		 addr->sa.sa_family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
		 rs_addr_port(addr));
	return out;
}

struct rs_addr_text rs_addr_format_subnet(const union rs_addr *addr,
					  const union rs_addr *mask)
{
	union rs_addr network = *addr;
	char host[INET6_ADDRSTRLEN];
	struct rs_addr_text out;
	uint8_t prefix = 0;
	size_t len;
	const uint8_t *keep = host_bytes(mask, &len);
	uint8_t *bytes = (uint8_t *)host_bytes(&network, &len);

	for (size_t i = 0; i < len; i++) {
		bytes[i] &= keep[i];
		prefix = (uint8_t)(prefix + __builtin_popcount(keep[i]));
	}
	format_host(&network, host);
	snprintf(out.text, sizeof(out.text), "%s/%u", host, prefix);
	return out;
}
