/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A record that rdma_cm gave out on RoCE works when it is handed back. */
#include <stdlib.h>

#include "connected/net.h"

/* A RoCE route is kept for a second, which several of these fall within. */
#define CONNECTS 12
#define LEN (100 * KIB)

static struct fi_info *in_class(struct fi_info *hints)
{
	hints->tx_attr->tclass = fi_tc_dscp_set(10);
	return hints;
}

static unsigned long counter(const char *line, const char *name)
{
	const char *pair = strstr(line, name);

	cr_assert(pair, "no%s in: %s", name, line);
	return strtoul(pair + strlen(name), NULL, 10);
}

static void check_counters(const char *line)
{
	unsigned long cached = counter(line, " paths_cached=");

	cr_assert_gt(cached, 0, "%s", line);
	cr_assert_eq(cached + counter(line, " path_queries="), CONNECTS, "%s",
		     line);
	cr_assert_eq(counter(line, " connections="), CONNECTS, "%s", line);
}

BED_TEST(replay, carries_a_connectionless_endpoints_data, 3)
{
	struct bed_node *client, *servers[CONNECTS];

	bed_set("MAX_PEERS", "16");
	bed_set("RX_RESERVE", "4");
	for (size_t i = 0; i < CONNECTS; i++)
		servers[i] = bed_open(0);
	bed_set("STATS", "1");
	client = bed_open(.hints = in_class(bed_hints()));
	for (size_t i = 0; i < CONNECTS; i++)
		bed_transfer(client, servers[i], LEN);
	bed_capture_stderr();
	bed_close(client);
	check_counters(bed_captured_stderr());
}

static void connect_repeatedly(const char *host, struct fi_info *hints)
{
	struct party *client, *server = party_open_at(host, NULL);

	party_listen(server);
	bed_set("STATS", "1");
	client = party_open_at(host, hints);
	for (size_t i = 0; i < CONNECTS; i++) {
		struct pair pair = pair_connect(client, server);

		net_transfer(pair.client, pair.server, LEN);
		pair_check(pair);
	}
	bed_capture_stderr();
	party_close(client);
	check_counters(bed_captured_stderr());
}

BOTH_TEST(replay, carries_a_connected_endpoints_data, 3)
{
	connect_repeatedly(world_addr(), in_class(net_hints(net_raw)));
}

MSG_TEST(replay, works_over_ipv6, 1)
{
	connect_repeatedly(world_addr6(), NULL);
}
