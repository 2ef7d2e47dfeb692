/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "hw/sa.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <rdma/rdma_cma.h>

#define SA_QP 1
#define MAD_SIZE ((size_t)sizeof(struct umad_sa_packet))
#define HEADER_SIZE offsetof(struct umad_sa_packet, data)
#define FIRST_MULTICAST_LID 0xc000
#define FULL_MEMBER 0x8000U
#define DEFAULT_PARTITION 0x7fffU
#define SA_GUID UINT64_C(0x0200000000000002)

/* The bits of a PathRecord query's component mask. */
#define BY_SERVICE UINT64_C(0x3)
#define BY_DGID (UINT64_C(1) << 2)
#define BY_SGID (UINT64_C(1) << 3)
#define BY_REVERSIBLE (UINT64_C(1) << 11)
#define BY_PATH_COUNT (UINT64_C(1) << 12)
#define BY_PKEY (UINT64_C(1) << 13)
#define BY_QOS_CLASS (UINT64_C(1) << 14)

static uint16_t find_default_partition(const umad_port_t *port)
{
	for (unsigned int i = 0; i < port->pkeys_size; i++)
		if ((port->pkeys[i] & RS_PKEY_MASK) == DEFAULT_PARTITION)
			return (uint16_t)i;
	return 0;
}

static void take_port(struct rs_sa_port *port, const umad_port_t *found)
{
	*port = (struct rs_sa_port){
		.number = found->portnum,
		.gid.global = { found->gid_prefix, found->port_guid },
		.pkey = found->pkeys_size ? found->pkeys[0] & RS_PKEY_MASK :
					    RS_PKEY_MASK,
		.lid = (uint16_t)found->base_lid,
		.sm_lid = (uint16_t)found->sm_lid,
		.sm_sl = (uint8_t)found->sm_sl,
		.sm_pkey_index = find_default_partition(found),
		.fingerprint = rs_hash_mix(rs_hash_mix(found->base_lid, 0),
					   found->sm_lid),
	};
	snprintf(port->device, sizeof(port->device), "%s", found->ca_name);
	for (unsigned int i = 0; i < found->pkeys_size; i++)
		port->fingerprint = rs_hash_mix(port->fingerprint,
						found->pkeys[i]);
}

int rs_sa_query_port(struct rs_sa_port *port, const char *device, int number)
{
	umad_port_t found;
	int err = 0;

	if (umad_get_port(device, number, &found))
		return -ENODEV;
	if (!strcmp(found.link_layer, "Ethernet"))
		err = -EPROTONOSUPPORT;
	else if (found.state != IBV_PORT_ACTIVE || !found.sm_lid)
		err = -ENETDOWN;
	else
		take_port(port, &found);
	umad_release_port(&found);
	return err;
}

int rs_sa_open(struct rs_sa *sa, const struct rs_sa_port *port)
{
	*sa = (struct rs_sa){ .port = port, .room = MAD_SIZE };
	sa->id = umad_open_port(port->device, port->number);
	if (sa->id < 0)
		return sa->id;
	/* With an RMPP version, the kernel reassembles a table's segments. */
	sa->agent = umad_register(sa->id, UMAD_CLASS_SUBN_ADM,
				  UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION,
				  NULL);
	sa->buffer = calloc(1, sizeof(ib_user_mad_t) + sa->room);
	if (sa->agent >= 0 && sa->buffer)
		return 0;
	rs_sa_close(sa);
	return sa->agent < 0 ? sa->agent : -ENOMEM;
}

void rs_sa_close(struct rs_sa *sa)
{
	umad_close_port(sa->id);
	free(sa->buffer);
}

/* The same query that the kernel would send for this connection. */
static void write_query(struct umad_sa_packet *mad,
			const struct rs_path_key *key, uint32_t id)
{
	bool is_table = rs_sa_is_table(key);
	const struct ibv_path_record wanted = {
		.service_id = htobe64(key->service ?
					      (uint64_t)RDMA_PS_TCP << 16 |
						      key->service :
					      0),
		.dgid = key->dgid,
		.sgid = key->sgid,
		.reversible_numpath = RS_PATH_REVERSIBLE | 1,
		.pkey = htobe16(key->pkey | FULL_MEMBER),
		.qosclass_sl = htobe16((uint16_t)(key->tos << 4)),
	};

	mad->mad_hdr = (struct umad_hdr){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.class_version = UMAD_SA_CLASS_VERSION,
		.method = is_table ? UMAD_SA_METHOD_GET_TABLE : UMAD_METHOD_GET,
		.tid = htobe64(id),
		.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC),
	};
	mad->comp_mask = htobe64(BY_SGID | BY_REVERSIBLE | BY_PATH_COUNT |
				 BY_PKEY | BY_QOS_CLASS |
				 (is_table ? 0 : BY_DGID) |
				 (key->service ? BY_SERVICE : 0));
	memcpy(mad->data, &wanted, sizeof(wanted));
}

int rs_sa_ask(struct rs_sa *sa, const struct rs_path_key *key, uint32_t id,
	      unsigned int msec)
{
	union {
		ib_user_mad_t head;
		char bytes[sizeof(ib_user_mad_t) + MAD_SIZE];
	} request = { .bytes = { 0 } };
	ib_mad_addr_t *to = &request.head.addr;
	struct umad_sa_packet mad = { 0 };

	write_query(&mad, key, id);
	memcpy(umad_get_mad(&request), &mad, sizeof(mad));
	umad_set_addr(&request, sa->port->sm_lid, SA_QP, sa->port->sm_sl,
		      (int)UMAD_QKEY);
	to->pkey_index = sa->port->sm_pkey_index;
	if (!umad_send(sa->id, sa->agent, &request, MAD_SIZE, (int)msec, 0))
		return 0;
	if (errno != EINVAL)
		return -EIO;

	/* A virtual function needs a GRH, and only EINVAL tells us so. */
	to->grh_present = 1;
	to->ib_gid.global.subnet_prefix = sa->port->gid.global.subnet_prefix;
	to->ib_gid.global.interface_id = htobe64(SA_GUID);
	return umad_send(sa->id, sa->agent, &request, MAD_SIZE, (int)msec, 0) ?
		       -EIO :
		       0;
}

static enum rs_sa_status status_of(uint16_t status)
{
	unsigned int reason = status >> 8;

	if (!status)
		return RS_SA_ANSWERED;
	if (status & UMAD_STATUS_BUSY || reason == UMAD_SA_STATUS_NO_RESOURCES)
		return RS_SA_BUSY;
	return reason == UMAD_SA_STATUS_NO_RECORDS ||
			       reason == UMAD_SA_STATUS_INVALID_GID ?
		       RS_SA_NO_PATH :
		       RS_SA_REFUSED;
}

bool rs_sa_parse(struct rs_sa_answer *answer, const void *mad, size_t len)
{
	struct umad_sa_packet header = { 0 };
	const struct umad_hdr *common = &header.mad_hdr;

	memcpy(&header, mad, rs_min(len, HEADER_SIZE));
	if (len < sizeof(*common) ||
	    common->mgmt_class != UMAD_CLASS_SUBN_ADM ||
	    be16toh(common->attr_id) != UMAD_SA_ATTR_PATH_REC)
		return false;
	/* The kernel owns the upper half of the TID. */
	*answer = (struct rs_sa_answer){
		.id = (uint32_t)be64toh(common->tid),
		.status = status_of(be16toh(common->status)),
		.records = (const char *)mad + rs_min(len, HEADER_SIZE),
		.stride = sizeof(struct ibv_path_record)
	};
	/* The kernel hands back the header of a query that has timed out. */
	if (!(common->method & UMAD_METHOD_RESP_MASK))
		answer->status = RS_SA_BUSY;
	if (answer->status != RS_SA_ANSWERED)
		return true;

	if (common->method == UMAD_SA_METHOD_GET_TABLE_RESP)
		answer->stride =
			rs_max(be16toh(header.attr_offset) * sizeof(uint64_t),
			       answer->stride);
	answer->count = rs_sub_sat(len, HEADER_SIZE) / answer->stride;
	if (common->method != UMAD_SA_METHOD_GET_TABLE_RESP)
		answer->count = rs_min(answer->count, 1);
	/* If a table was truncated, its last record may be damaged. */
	else if (answer->count &&
		 (len <= MAD_SIZE || (len - HEADER_SIZE) % answer->stride))
		answer->count--;
	return true;
}

static bool is_unicast(uint16_t lid)
{
	return lid && be16toh(lid) < FIRST_MULTICAST_LID;
}

bool rs_sa_record(const struct rs_sa_answer *answer, size_t index,
		  const struct rs_path_key *key, struct ibv_path_record *record)
{
	unsigned int mtu;

	memcpy(record, answer->records + index * answer->stride,
	       sizeof(*record));
	mtu = record->mtu & RS_PATH_VALUE_MASK;
	return rs_gid_equal(&record->sgid, &key->sgid) &&
	       (rs_sa_is_table(key) ?
			record->dgid.global.interface_id != 0 :
			rs_gid_equal(&record->dgid, &key->dgid)) &&
	       (be16toh(record->pkey) & RS_PKEY_MASK) == key->pkey &&
	       record->reversible_numpath & RS_PATH_REVERSIBLE &&
	       is_unicast(record->dlid) && is_unicast(record->slid) &&
	       mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 &&
	       (record->rate & RS_PATH_VALUE_MASK) >= IBV_RATE_2_5_GBPS;
}

/* Returns the length of the next MAD, or an error. */
static int receive(struct rs_sa *sa)
{
	int len = (int)sa->room, agent;
	void *larger;

	if (umad_poll(sa->id, 0))
		return -EAGAIN;
	agent = umad_recv(sa->id, sa->buffer, &len, 0);
	if (agent >= 0)
		return (int)rs_min((size_t)len, sa->room);
	if (agent != -ENOSPC || (size_t)len <= sa->room)
		return agent;

	/* The MAD is still queued, and now we know its length. */
	larger = realloc(sa->buffer, sizeof(ib_user_mad_t) + (size_t)len);
	if (!larger)
		return -ENOMEM;
	sa->buffer = larger;
	sa->room = (size_t)len;
	return 0;
}

bool rs_sa_next_answer(struct rs_sa *sa, struct rs_sa_answer *answer)
{
	int len;

	while ((len = receive(sa)) >= 0)
		if (rs_sa_parse(answer, umad_get_mad(sa->buffer), (size_t)len))
			return true;
	return false;
}

void rs_sa_await(struct rs_sa *sa, int msec)
{
	umad_poll(sa->id, msec);
}
