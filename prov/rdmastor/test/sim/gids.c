/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The port's tables of GIDs and partition keys. As on RoCE v2, the first holds
 * the interface's addresses.
 */
#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>

#include "sim/verbs.h"

/* The rest of the table is empty, as most of a real one is. */
static const char *const gids[] = { SIM_ADDR_LINK_LOCAL, ("::ffff:" SIM_ADDR),
				    SIM_ADDR6 };

#define TENANT_PKEY 0x1234
#define GID_COUNT (sizeof(gids) / sizeof(*gids))

static struct ibv_gid_entry entry_at(uint32_t index)
{
	struct ibv_gid_entry entry = {
		.gid_index = index,
		.port_num = SIM_PORT,
		.gid_type = IBV_GID_TYPE_ROCE_V2,
		.ndev_ifindex = SIM_IFINDEX,
	};

	if (index < GID_COUNT)
		inet_pton(AF_INET6, gids[index], entry.gid.raw);
	return entry;
}

bool sim_gid_is_set(uint32_t index)
{
	return index < GID_COUNT;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index,
		  union ibv_gid *gid)
{
	if (sim_call_fails(__func__))
		return -1;
	if (port != SIM_PORT || index < 0 || index >= SIM_GID_SLOTS) {
		errno = EINVAL;
		return -1;
	}
	*gid = entry_at((uint32_t)index).gid;
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port,
		      uint32_t index, struct ibv_gid_entry *entry,
		      uint32_t flags, size_t entry_size)
{
	if (sim_call_fails("ibv_query_gid_ex"))
		return errno;
	if (port != SIM_PORT || index >= SIM_GID_SLOTS || flags)
		return EINVAL;
	if (!sim_gid_is_set(index))
		return ENODATA;
	*entry = entry_at(index);
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context,
			     struct ibv_gid_entry *entries, size_t max_entries,
			     uint32_t flags, size_t entry_size)
{
	if (sim_call_fails("ibv_query_gid_table"))
		return -errno;
	if (max_entries < GID_COUNT || flags)
		return -EINVAL;
	for (uint32_t i = 0; i < GID_COUNT; i++)
		entries[i] = entry_at(i);
	return GID_COUNT;
}

uint16_t sim_pkey_at(unsigned int index)
{
	if (index == sim.subnet.is_partitioned)
		return sim.subnet.is_infiniband ? sim.subnet.pkey : UINT16_MAX;
	return index ? 0 : TENANT_PKEY;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index,
		   __be16 *pkey)
{
	if (sim_call_fails(__func__))
		return -1;
	if (port != SIM_PORT || index < 0 || index >= SIM_PKEY_SLOTS) {
		errno = EINVAL;
		return -1;
	}
	*pkey = htobe16(sim_pkey_at((unsigned int)index));
	return 0;
}
