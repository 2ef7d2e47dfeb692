/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The subnet's paths, and the routes of rdma_cm ids. */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "sim/cm.h"

#define GUID_BASE UINT64_C(0x0002c90300000000)
#define DEFAULT_PREFIX UINT64_C(0xfe80000000000000)
#define REVERSIBLE 0x80
#define EXACTLY 0x80
#define VALUE_MASK 0x3f
#define PKEY_MASK 0x7fff
#define PACKET_LIFETIME 18

struct sim_subnet *sim_subnet(void)
{
	return &sim.subnet;
}

struct sim_subnet *sim_use_infiniband(void)
{
	sim.subnet = (struct sim_subnet){ .is_infiniband = true,
					  .sm_lid = 1,
					  .pkey = UINT16_MAX,
					  .mtu = IBV_MTU_4096,
					  .delay = 100 * SIM_USEC };
	for (uint16_t host = 1; host <= SIM_HOSTS; host++)
		sim.subnet.lids[host] = host;
	return &sim.subnet;
}

union ibv_gid sim_host_gid(unsigned int host)
{
	return (union ibv_gid){ .global = { htobe64(DEFAULT_PREFIX),
					    htobe64(GUID_BASE + host) } };
}

unsigned int sim_host_of(const union ibv_gid *gid)
{
	uint64_t host = be64toh(gid->global.interface_id) - GUID_BASE;

	return host <= SIM_HOSTS ? (unsigned int)host : 0;
}

unsigned int sim_host_at(const struct sockaddr *addr)
{
	uint32_t host;

	if (!sim.subnet.is_infiniband || addr->sa_family != AF_INET)
		return 0;
	host = ntohl(((const struct sockaddr_in *)addr)->sin_addr.s_addr) -
	       ntohl(inet_addr(SIM_ADDR)) + 1;
	return host <= SIM_HOSTS ? host : 0;
}

uint8_t sim_service_level(uint8_t tos)
{
	return tos >> 5;
}

enum sim_query_fate sim_take_query(const struct ibv_path_record *wanted)
{
	struct sim_subnet *subnet = &sim.subnet;

	subnet->queries++;
	subnet->asked = *wanted;
	if (subnet->drops) {
		subnet->drops--;
		return SIM_QUERY_DROPPED;
	}
	if (!subnet->busy_replies)
		return SIM_QUERY_ANSWERED;
	subnet->busy_replies--;
	return SIM_QUERY_BUSY;
}

bool sim_find_path(const struct ibv_path_record *wanted, unsigned int host,
		   struct ibv_path_record *record)
{
	const struct sim_subnet *subnet = &sim.subnet;

	*record = (struct ibv_path_record){
		.service_id = wanted->service_id,
		.dgid = sim_host_gid(host),
		.sgid = wanted->sgid,
		.dlid = htobe16(subnet->lids[host]),
		.slid = htobe16(subnet->lids[1]),
		.reversible_numpath = REVERSIBLE,
		.pkey = htobe16(subnet->pkey),
		.qosclass_sl = htobe16(
			sim_service_level(be16toh(wanted->qosclass_sl) >> 4)),
		.mtu = EXACTLY | subnet->mtu,
		.rate = EXACTLY | IBV_RATE_100_GBPS,
		.packetlifetime = EXACTLY | PACKET_LIFETIME,
	};
	return subnet->lids[host] && sim_host_of(&wanted->sgid) == 1 &&
	       !((be16toh(wanted->pkey) ^ subnet->pkey) & PKEY_MASK);
}

static struct rdma_ib_addr *ends_of(struct sim_id *id)
{
	return &id->rdma.route.addr.addr.ibaddr;
}

void sim_route_find_ends(struct sim_id *id)
{
	const struct sockaddr *peer = rdma_get_peer_addr(&id->rdma);
	struct rdma_ib_addr *ends = ends_of(id);

	ends->dgid = sim_gid_of(peer);
	ends->pkey = UINT16_MAX;
	if (!sim.subnet.is_infiniband)
		return;
	ends->sgid = sim_host_gid(1);
	ends->dgid = sim_host_gid(sim_host_at(peer) ? sim_host_at(peer) : 1);
	ends->pkey = htobe16(sim.subnet.pkey);
}

/* As librdmacm does. */
static void unpack(struct sim_id *id, const struct ibv_path_record *record)
{
	id->path = (struct ibv_sa_path_rec){
		.dgid = record->dgid,
		.sgid = record->sgid,
		.dlid = record->dlid,
		.slid = record->slid,
		.flow_label = htobe32(be32toh(record->flowlabel_hoplimit) >> 8),
		.hop_limit = (uint8_t)be32toh(record->flowlabel_hoplimit),
		.traffic_class = record->tclass,
		.reversible = record->reversible_numpath >> 7,
		.pkey = record->pkey,
		.sl = be16toh(record->qosclass_sl) & 0xf,
		.mtu = record->mtu & VALUE_MASK,
		.rate = record->rate & VALUE_MASK,
		.packet_life_time = record->packetlifetime & VALUE_MASK,
	};
	id->rdma.route.path_rec = &id->path;
	id->rdma.route.num_paths = 1;
}

uint64_t sim_route_query(struct sim_id *id, uint64_t timeout)
{
	const struct rdma_ib_addr *ends = ends_of(id);
	struct ibv_path_record record, wanted = {
		.service_id = htobe64((uint64_t)RDMA_PS_TCP << 16 |
				      ntohs(rdma_get_dst_port(&id->rdma))),
		.dgid = ends->dgid,
		.sgid = ends->sgid,
		.pkey = ends->pkey,
		.qosclass_sl = htobe16(id->tos << 4),
		.mtu = IBV_MTU_4096,
	};
	enum sim_query_fate fate = sim_take_query(&wanted);

	sim.subnet.cm_queries++;
	if (fate == SIM_QUERY_DROPPED) {
		id->resolve_error = ETIMEDOUT;
		return timeout;
	}
	/* The kernel makes EINVAL of every bad status, "busy" included. */
	id->resolve_error = 0;
	if (!sim.subnet.is_infiniband)
		unpack(id, &wanted);
	else if (fate == SIM_QUERY_ANSWERED &&
		 sim_find_path(&wanted, sim_host_of(&ends->dgid), &record))
		unpack(id, &record);
	else
		id->resolve_error = EINVAL;
	return sim.subnet.delay;
}

int sim_route_replay(struct sim_id *id, const struct ibv_path_data *data,
		     size_t len)
{
	const struct rdma_ib_addr *ends = ends_of(id);

	if (len != sizeof(*data) || id->state != SIM_ID_ADDR_RESOLVED ||
	    data->flags != (IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
			    IBV_PATH_FLAG_BIDIRECTIONAL))
		return sim_cm_error(EINVAL);
	sim_require(
		!memcmp(&data->path.sgid, &ends->sgid, sizeof(ends->sgid)) &&
			!memcmp(&data->path.dgid, &ends->dgid,
				sizeof(ends->dgid)),
		"a path record is replayed between other ports than its own");
	unpack(id, &data->path);
	sim.subnet.replays++;
	id->state = SIM_ID_ROUTE_RESOLVED;
	sim_id_report(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL);
	return 0;
}

bool sim_route_goes_astray(const struct sim_id *id)
{
	struct sim_subnet *subnet = &sim.subnet;
	const struct ibv_sa_path_rec *path = &id->path;
	bool is_wrong = subnet->is_infiniband &&
			(be16toh(path->dlid) !=
				 subnet->lids[sim_host_of(&path->dgid)] ||
			 be16toh(path->slid) != subnet->lids[1] ||
			 be16toh(path->pkey) != subnet->pkey ||
			 path->sl != sim_service_level(id->tos));

	subnet->used = *path;
	subnet->used_tos = id->tos;
	subnet->strays += is_wrong;
	return is_wrong;
}
