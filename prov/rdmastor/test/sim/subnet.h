/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Routes on the simulated fabric, and its InfiniBand mode.
 *
 * In that mode 192.0.2.N is host N of a subnet with an administrator. Host 1 is
 * the one that runs the test, and its listeners answer for the others too. A
 * connection request arrives only if its path record is still true.
 *
 * A program that uses the mode must link sim/umad.c.
 */
#ifndef RS_SIM_SUBNET_H
#define RS_SIM_SUBNET_H

#include <infiniband/sa.h>
#include <stdbool.h>

#define SIM_HOSTS 200

/* Sees each reply to umad, and may change it or lower *@len. */
typedef void sim_reply_tap(void *mad, size_t *len);

struct sim_subnet {
	bool is_infiniband;
	/* By host. The administrator knows no path to a LID of 0. */
	uint16_t lids[SIM_HOSTS + 1];
	uint16_t sm_lid;
	uint16_t pkey;
	/* Before that key, the port's table has a limited one of a tenant's. */
	bool is_partitioned;
	/* The port is a virtual function's, which a LID alone does not name. */
	bool requires_grh;
	enum ibv_mtu mtu;
	/* A request that goes astray reaches another port, and is not lost. */
	bool rejects_strays;

	bool forbids_umad;
	/* How long the administrator takes. */
	uint64_t delay;
	/* It drops so many of the next queries, then is busy for so many. */
	unsigned int drops, busy_replies;
	sim_reply_tap *tap;

	/* Since sim_start(). On RoCE too, rdma_resolve_route() is a query. */
	size_t queries, tables, cm_queries, replays, strays;
	/* What the latest query asked for. */
	struct ibv_path_record asked;
	/* What the latest rdma_connect() went by. */
	struct ibv_sa_path_rec used;
	uint8_t used_tos;
};

struct sim_subnet *sim_subnet(void);
/* Before anything has opened the device. Host N starts with LID N. */
struct sim_subnet *sim_use_infiniband(void);

union ibv_gid sim_host_gid(unsigned int host);
/* The subnet's policy. */
uint8_t sim_service_level(uint8_t tos);

/* Tells every context. */
void sim_raise_port_event(enum ibv_event_type type);

/* For sim/umad.c. */
enum sim_query_fate {
	SIM_QUERY_ANSWERED,
	SIM_QUERY_DROPPED,
	SIM_QUERY_BUSY
};

enum sim_query_fate sim_take_query(const struct ibv_path_record *wanted);
/* Returns whether there is a path to @host that suits @wanted. */
bool sim_find_path(const struct ibv_path_record *wanted, unsigned int host,
		   struct ibv_path_record *record);
/* 0 if there is none. */
unsigned int sim_host_of(const union ibv_gid *gid);

#endif
