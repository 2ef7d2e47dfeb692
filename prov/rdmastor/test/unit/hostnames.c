/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Counting on from a host's name, as fi_av_insertsym() does. */
#include <criterion/criterion.h>
#include <netdb.h>
#include <stdio.h>

#include "base/addr.h"

static char asked[NI_MAXHOST];

int __real_getaddrinfo(const char *node, const char *service,
		       const struct addrinfo *hints, struct addrinfo **found);

/* Every name that starts with "node" is known, and no server is asked. */
int __wrap_getaddrinfo(const char *node, const char *service,
		       const struct addrinfo *hints, struct addrinfo **found)
{
	if (node && !strncmp(node, "node", 4) &&
	    !(hints->ai_flags & AI_NUMERICHOST)) {
		snprintf(asked, sizeof(asked), "%s", node);
		node = "192.0.2.1";
	}
	return __real_getaddrinfo(node, service, hints, found);
}

static const char *nth(const char *node, size_t hosts)
{
	union rs_addr addr;

	if (rs_addr_resolve_nth(&addr, node, hosts, "7", 1, AF_INET))
		return "refused";
	cr_assert_eq(rs_addr_port(&addr), 8);
	return asked;
}

Test(hostnames, the_number_at_the_end_keeps_its_width)
{
	cr_assert_str_eq(nth("node08", 1), "node09");
	cr_assert_str_eq(nth("node08", 2), "node10");
	cr_assert_str_eq(nth("node99", 1), "node100");
	cr_assert_str_eq(nth("node1-007", 3), "node1-010");
	cr_assert_str_eq(nth("node", 0), "node");
	cr_assert_str_eq(nth("node", 1), "refused");
}
