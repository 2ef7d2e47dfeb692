/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Host names: those with several addresses, and counting on from one. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>

#include "base/addr.h"
#include "bed/bed.h"
#include "sim/sim.h"

static char asked[NI_MAXHOST];
/* What every name stands for, up to a NULL. */
static const char *addresses[4] = { SIM_ADDR };
static unsigned int interruptions;

int __real_getaddrinfo(const char *node, const char *service,
		       const struct addrinfo *hints, struct addrinfo **found);

/* Every name that starts with "node" is known, and no server is asked. */
int __wrap_getaddrinfo(const char *node, const char *service,
		       const struct addrinfo *hints, struct addrinfo **found)
{
	struct addrinfo numeric = *hints, **tail = found;

	numeric.ai_flags |= AI_NUMERICHOST;
	if (!node || strncmp(node, "node", 4) != 0 ||
	    hints->ai_flags & AI_NUMERICHOST)
		return __real_getaddrinfo(node, service, &numeric, found);
	if (interruptions) {
		interruptions--;
		errno = EINTR;
		return EAI_SYSTEM;
	}
	snprintf(asked, sizeof(asked), "%s", node);
	for (const char **at = addresses; *at; at++)
		if (!__real_getaddrinfo(*at, service, &numeric, tail))
			tail = &(*tail)->ai_next;
	return tail == found ? EAI_NONAME : 0;
}

static const char *nth(const char *node, size_t hosts)
{
	struct rs_addrs addrs;

	if (rs_addr_resolve_nth(&addrs, node, hosts, "7", 1, AF_INET))
		return "refused";
	cr_assert_eq(rs_addr_port(addrs.at), 8);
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

static void expect_info(uint64_t flags, const char *expected)
{
	struct fi_info *info;

	BED_MUST(bed_getinfo("node", "7", flags, NULL, &info));
	cr_expect_str_eq(
		rs_addr_format(flags ? info->src_addr : info->dest_addr).text,
		expected);
	fi_freeinfo(info);
}

BED_TEST(hostnames, an_address_with_no_rdma_port_is_passed_over, 1)
{
	struct bed_node *a = bed_open();
	union rs_addr name;
	size_t len = sizeof(name);
	fi_addr_t addr;

	/* Debian gives a host's own name the first. */
	addresses[0] = "127.0.1.1";
	addresses[1] = SIM_ADDR_NO_RDMA;
	addresses[2] = SIM_ADDR;
	setenv("FI_PROVIDER", "rdmastor", 1);
	bed_capture_stderr();
	expect_info(FI_SOURCE, SIM_ADDR ":7");
	addresses[0] = "203.0.113.1";
	expect_info(FI_SOURCE, SIM_ADDR ":7");
	expect_info(0, SIM_ADDR ":7");
	cr_expect_str_empty(bed_captured_stderr());

	cr_assert_eq(fi_av_insertsvc(a->av, "node", "7", &addr, 0, NULL), 1);
	BED_MUST(fi_av_lookup(a->av, addr, &name, &len));
	cr_expect_str_eq(rs_addr_format(&name).text, SIM_ADDR ":7");

	addresses[2] = SIM_ADDR6;
	expect_info(0, "[" SIM_ADDR6 "]:7");
}

BED_TEST(hostnames, a_lookup_that_a_signal_ends_is_repeated, 1)
{
	interruptions = 2;
	expect_info(FI_SOURCE, SIM_ADDR ":7");
}
